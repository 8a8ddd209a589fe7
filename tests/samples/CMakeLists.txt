if(GRAPHLEASE_BUILD_OPS)
  # A second copy of the CUDA runtime in the process, as nvcc links by default.
  # It comes first, or the core's shared one would supply its symbols.
  add_executable(quickstart_static_runtime ${PROJECT_SOURCE_DIR}/samples/quickstart/quickstart.cu)
  graphlease_configure_target(quickstart_static_runtime)
  set_target_properties(quickstart_static_runtime PROPERTIES CUDA_RUNTIME_LIBRARY Static)
  target_link_libraries(quickstart_static_runtime PRIVATE
    CUDA::cudart_static graphlease::graphlease graphlease::ops)
endif()

add_executable(simulated_teardown simulated_teardown.cc)
graphlease_configure_target(simulated_teardown)
target_link_libraries(simulated_teardown PRIVATE graphlease_simulated)

add_executable(teardown_order_on_sim ${PROJECT_SOURCE_DIR}/samples/teardown_order/teardown_order.cc)
target_link_libraries(teardown_order_on_sim PRIVATE graphlease_simulated)

if(GRAPHLEASE_BUILD_PLUGIN)
  # All that demo.py runs, with or without a GPU.
  add_custom_target(graphlease_demo)
  add_dependencies(graphlease_demo embeddings simulated_teardown graphlease::ort_plugin)
endif()
