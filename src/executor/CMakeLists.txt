add_library(graphlease_executor STATIC
  device_heap.cc
  index_errors.cc
  launch_plan.cc
  memory_budget.cc
  plan_cache.cc
  runner.cc
  weight_store.cc)
graphlease_configure_target(graphlease_executor)
target_link_libraries(graphlease_executor
  PUBLIC graphlease_core graphlease_model
  PRIVATE graphlease_kernels absl::strings)
