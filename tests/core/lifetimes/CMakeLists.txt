# The Python tests beside this file run the two `process` programs.

graphlease_add_test(lifetimes_sim_test
  SOURCES each_failure_test.cc random_operations_test.cc
  LIBRARIES graphlease_contract_fixtures graphlease_contract_sim_backend
            graphlease_test_heap graphlease_sim_test_main)

# It compiles what it tests, since the sanitizers' builds have no executor.
graphlease_add_test(threads_sim_test
  SOURCES background_planner_test.cc
          ${PROJECT_SOURCE_DIR}/src/executor/ahead/background_planner.cc
          ${PROJECT_SOURCE_DIR}/src/executor/ahead/exit_hook.cc
  LIBRARIES absl::statusor GTest::gtest_main)

graphlease_add_test(lifetimes_gpu_test
  SOURCES cycles_test.cc
  LIBRARIES graphlease_contract_fixtures graphlease_contract_gpu_backend
            graphlease_gpu_test_main
  LABELS gpu)
set_tests_properties(lifetimes_gpu_test PROPERTIES RUN_SERIAL ON)

graphlease_add_contract_objects(graphlease_lifetimes_process process.cc)
add_executable(lifetimes_sim_process $<TARGET_OBJECTS:graphlease_lifetimes_process>)
target_link_libraries(lifetimes_sim_process PRIVATE graphlease_simulated)
add_executable(lifetimes_gpu_process $<TARGET_OBJECTS:graphlease_lifetimes_process>)
target_link_libraries(lifetimes_gpu_process PRIVATE graphlease::graphlease)

# What `./dev sanitize` builds and runs.
set(programs contract_sim_test sim_test lifetimes_sim_test testing_sim_test threads_sim_test)
add_custom_target(graphlease_core_sim_tests)
add_dependencies(graphlease_core_sim_tests ${programs})
