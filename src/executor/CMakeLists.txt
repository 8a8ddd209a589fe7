add_library(graphlease_executor STATIC
  background_planner.cc
  bound_tensors.cc
  device_heap.cc
  exit_hook.cc
  growth_tracker.cc
  index_errors.cc
  launch_plan.cc
  memory_budget.cc
  plan_bin.cc
  plan_cache.cc
  plan_key.cc
  plan_table.cc
  runner.cc
  weight_store.cc)
graphlease_configure_target(graphlease_executor)
target_link_libraries(graphlease_executor
  PUBLIC graphlease_core graphlease_model
  PRIVATE graphlease_kernels absl::strings)
