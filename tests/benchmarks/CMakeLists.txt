# Not tests, and not built by default.
foreach(benchmark layer_benchmark matmul_benchmark persistent_benchmark)
  add_executable(${benchmark} EXCLUDE_FROM_ALL ${benchmark}.cc graph_timer.cc)
  graphlease_configure_target(${benchmark})
  target_link_libraries(${benchmark} PRIVATE
    graphlease_kernels graphlease::graphlease absl::strings)
endforeach()

add_executable(planning_benchmark EXCLUDE_FROM_ALL
  planning_benchmark.cc ../model/encoder.cc ../model/growing_decoder.cc
  ../model/test_graph.cc)
graphlease_configure_target(planning_benchmark)
target_link_libraries(planning_benchmark PRIVATE
  graphlease_plan_interpreter absl::strings GTest::gtest)
