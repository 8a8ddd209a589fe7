file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(graphlease_model STATIC ${sources})
graphlease_configure_target(graphlease_model)
target_link_libraries(graphlease_model
  PUBLIC graphlease_tensor absl::inlined_vector absl::status absl::statusor
  PRIVATE absl::flat_hash_map absl::hash absl::strings)
