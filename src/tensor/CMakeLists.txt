file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(graphlease_tensor STATIC ${sources})
graphlease_configure_target(graphlease_tensor)
target_link_libraries(graphlease_tensor PUBLIC absl::inlined_vector)
