find_package(OnnxRuntimeHeaders REQUIRED)
include(GraphleaseJson)

# Stands alone so that it can be tested on the simulator.
set(block_cache_sources device/block_cache.cc device/timeline.cc device/use_tracker.cc)
add_library(graphlease_block_cache STATIC ${block_cache_sources})
graphlease_configure_target(graphlease_block_cache)
target_link_libraries(graphlease_block_cache PRIVATE absl::statusor absl::strings)
target_include_directories(graphlease_block_cache SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

# The objects stand alone so that the simulator can relink them.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(REMOVE_ITEM sources ${block_cache_sources})
add_library(graphlease_ort_objects OBJECT ${sources})
graphlease_configure_target(graphlease_ort_objects)
target_compile_definitions(graphlease_ort_objects PRIVATE GRAPHLEASE_VERSION="${PROJECT_VERSION}")
target_link_libraries(graphlease_ort_objects PRIVATE
  graphlease_core OnnxRuntime::Headers nlohmann_json::nlohmann_json)

add_library(graphlease_ort_plugin SHARED $<TARGET_OBJECTS:graphlease_ort_objects>)
add_library(graphlease::ort_plugin ALIAS graphlease_ort_plugin)
# The kernels get a CUDA runtime that unloads with them. The shared one (13.0)
# remembers an unloaded library's kernels, and cannot find them when it is loaded
# again at the same address, as ONNX Runtime 1.30 does when registering it.
target_link_libraries(graphlease_ort_plugin PRIVATE
  $<LINK_LIBRARY:WHOLE_ARCHIVE,CUDA::cudart_static>
  graphlease_block_cache graphlease_executor absl::strings)
target_link_options(graphlease_ort_plugin PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined)
set_target_properties(graphlease_ort_plugin PROPERTIES
  OUTPUT_NAME graphlease_ort EXPORT_NAME ort_plugin
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
graphlease_install_library(graphlease_ort_plugin ort_plugin)

# The Python package must know which CUDA to load before it loads anything of ours.
set(marker ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cuda-${CUDAToolkit_VERSION_MAJOR})
file(CONFIGURE OUTPUT ${marker} CONTENT "")
if(SKBUILD)
  install(FILES ${marker} DESTINATION ${_graphlease_wheel_dir})
endif()
