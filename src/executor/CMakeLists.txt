file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(graphlease_executor STATIC ${sources})
graphlease_configure_target(graphlease_executor)
target_link_libraries(graphlease_executor
  PUBLIC graphlease_core graphlease_kernels graphlease_model
  PRIVATE absl::strings)
