# The core's objects stand alone so that the simulator can relink them.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS base/*.cc core/*.cc)
list(FILTER sources EXCLUDE REGEX "/watch(_absent)?\.cc$")
add_library(graphlease_core_objects OBJECT ${sources})
graphlease_configure_target(graphlease_core_objects)
target_include_directories(graphlease_core_objects SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
# CUPTI is opened at run time, so only its header is needed here.
find_path(GRAPHLEASE_CUPTI_INCLUDE_DIR cupti.h
  HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_BIN_DIR}/../extras/CUPTI/include)
if(GRAPHLEASE_CUPTI_INCLUDE_DIR)
  target_sources(graphlease_core_objects PRIVATE core/lease/watch.cc)
  target_include_directories(graphlease_core_objects SYSTEM PRIVATE ${GRAPHLEASE_CUPTI_INCLUDE_DIR})
else()
  message(STATUS "There is no cupti.h, so graphlease is built without the watch")
  target_sources(graphlease_core_objects PRIVATE core/lease/watch_absent.cc)
endif()
target_link_libraries(graphlease_core_objects PUBLIC
  absl::status absl::statusor absl::strings absl::cord absl::inlined_vector
  Threads::Threads ${CMAKE_DL_LIBS})

if(GRAPHLEASE_TEST_SM80_CODE)
  # That code does not wait for the kernel before it.
  set_property(SOURCE core/recorder/kernel_launcher.cc
    PROPERTY COMPILE_DEFINITIONS GRAPHLEASE_NO_PROGRAMMATIC_EDGES)
endif()

add_library(graphlease_core SHARED $<TARGET_OBJECTS:graphlease_core_objects>)
add_library(graphlease::core ALIAS graphlease_core)
set_target_properties(graphlease_core PROPERTIES
  OUTPUT_NAME graphlease EXPORT_NAME core
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_compile_features(graphlease_core PUBLIC cxx_std_20)
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  # Older CMake does not know that nvcc has C++20. The installed package decides
  # for the CMake that reads it.
  target_compile_options(graphlease_core INTERFACE
    $<BUILD_INTERFACE:$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>>)
else()
  target_compile_features(graphlease_core INTERFACE $<BUILD_INTERFACE:cuda_std_20>)
endif()
target_include_directories(graphlease_core PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(graphlease_core
  PUBLIC $<BUILD_INTERFACE:absl::status> $<BUILD_INTERFACE:absl::statusor> CUDA::cudart
  PRIVATE absl::strings absl::cord absl::inlined_vector Threads::Threads ${CMAKE_DL_LIBS})
# CUDA, CUPTI and libc hold callbacks into the core, so it must stay mapped.
target_link_options(graphlease_core PRIVATE LINKER:-z,nodelete)
graphlease_export_symbols(graphlease_core
  # The guard and the headers call the others from inside the user's program.
  PUBLIC "graphlease::[A-Z]*" "graphlease::internal::Guarded*" "graphlease::internal::NewFrozenId*"
  C "graphlease_*"
  PRIVATE "graphlease::cuda::*" "graphlease::internal::*")
graphlease_install_library(graphlease_core core)

add_subdirectory(guard)

# What is not installed is built only if something links it.
set(if_linked "")
if(SKBUILD OR NOT GRAPHLEASE_INSTALL)
  set(if_linked EXCLUDE_FROM_ALL)
endif()
add_subdirectory(testing ${if_linked})
if(GRAPHLEASE_BUILD_OPS OR GRAPHLEASE_BUILD_PLUGIN)
  add_subdirectory(ops ${if_linked})
endif()
if(GRAPHLEASE_BUILD_PLUGIN)
  add_subdirectory(tensor)
  add_subdirectory(kernels ${if_linked})
  add_subdirectory(model)
  add_subdirectory(executor)
endif()
