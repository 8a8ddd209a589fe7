file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc *.cu)
file(GLOB_RECURSE sm90_sources CONFIGURE_DEPENDS sm90*.cu)
list(REMOVE_ITEM sources ${sm90_sources})

# Only compute capability 9.0 has their instructions, so they are built for it whatever the other
# kernels' architectures, and never launched elsewhere.
add_library(graphlease_sm90_kernels OBJECT ${sm90_sources})
graphlease_configure_target(graphlease_sm90_kernels)
set_target_properties(graphlease_sm90_kernels PROPERTIES CUDA_ARCHITECTURES 90a-real)
target_compile_options(graphlease_sm90_kernels PRIVATE --compress-mode=size)
target_link_libraries(graphlease_sm90_kernels PRIVATE graphlease_core)

add_library(graphlease_kernels STATIC ${sources}
  $<TARGET_OBJECTS:graphlease_sm90_kernels>
  $<TARGET_OBJECTS:graphlease_cublas_objects>)
graphlease_configure_target(graphlease_kernels)
# From compute capability 9.0 on, the kernels are launched early and in clusters. Code for 8.x
# knows of neither, so it carries no PTX that such a GPU could compile.
get_target_property(architectures graphlease_kernels CUDA_ARCHITECTURES)
list(TRANSFORM architectures REPLACE "^(8[0-9])(-virtual)?$" "\\1-real")
if(GRAPHLEASE_TEST_SM80_CODE)
  set(architectures 80-virtual)
endif()
set_target_properties(graphlease_kernels PROPERTIES CUDA_ARCHITECTURES "${architectures}")
# The kernels are half of the plugin's size, and compress to a third.
target_compile_options(graphlease_kernels PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--compress-mode=size>)
# GCC remarks on an ancient change in how it passes over-aligned arguments, such as tensor maps.
set_source_files_properties(matmul/sm90.cc matmul/sm90_persistent.cc
  PROPERTIES COMPILE_OPTIONS -Wno-psabi)
target_link_libraries(graphlease_kernels
  PUBLIC graphlease_core graphlease_tensor absl::inlined_vector
  PRIVATE absl::strings ${CMAKE_DL_LIBS})
