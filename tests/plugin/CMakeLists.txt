# The Python tests beside this file need no building.

graphlease_add_test(plugin_sim_test
  SOURCES block_cache_test.cc
  LIBRARIES graphlease_block_cache graphlease_sim_test_main)

graphlease_add_test(plugin_gpu_test
  SOURCES cuda_provider_test.cc scaling_session.cc teardown_test.cc
  LIBRARIES graphlease_contract_gpu_backend graphlease_gpu_test_main
            OnnxRuntime::Headers ${CMAKE_DL_LIBS}
  LABELS gpu)
add_dependencies(plugin_gpu_test graphlease_ort_plugin)
