find_package(benchmark CONFIG REQUIRED)

add_executable(session_benchmark
  handwritten.cc kernels.cu latency.cc main.cc measurement.cc scale.cc)
graphlease_configure_target(session_benchmark)
target_link_libraries(session_benchmark PRIVATE
  graphlease::graphlease graphlease_test_heap benchmark::benchmark)
