# Apart from tests/core/contract, because these programs replace operator new and
# measure the whole device.
graphlease_add_contract_objects(graphlease_memory_suite memory_test.cc)

graphlease_add_test(memory_sim_test
  SOURCES sim_probes.cc
  LIBRARIES graphlease_memory_suite graphlease_test_heap graphlease_contract_fixtures
            graphlease_contract_sim_backend graphlease_sim_test_main)

graphlease_add_test(memory_gpu_test
  SOURCES gpu_probes.cc
  LIBRARIES graphlease_memory_suite graphlease_test_heap graphlease_contract_fixtures
            graphlease_contract_gpu_backend graphlease_gpu_test_main
  LABELS gpu)
set_tests_properties(memory_gpu_test PROPERTIES RUN_SERIAL ON)
