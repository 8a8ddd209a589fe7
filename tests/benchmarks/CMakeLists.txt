# Not a test, and not built by default.
add_executable(matmul_benchmark EXCLUDE_FROM_ALL matmul_benchmark.cc)
graphlease_configure_target(matmul_benchmark)
target_link_libraries(matmul_benchmark PRIVATE
  graphlease_kernels graphlease::graphlease absl::strings)

add_executable(planning_benchmark EXCLUDE_FROM_ALL
  planning_benchmark.cc ../model/encoder.cc ../model/growing_decoder.cc
  ../model/test_graph.cc)
graphlease_configure_target(planning_benchmark)
target_link_libraries(planning_benchmark PRIVATE
  graphlease_plan_interpreter absl::strings GTest::gtest)
