# Takes cudaStreamDestroy from whichever program loads it.
add_library(graphlease_foreign_library SHARED foreign_library.cc)
graphlease_configure_target(graphlease_foreign_library)
target_include_directories(graphlease_foreign_library SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

graphlease_add_contract_objects(graphlease_listener_suite listener_test.cc)
set(common graphlease_listener_suite graphlease_contract_fixtures
           graphlease_foreign_library ${CMAKE_DL_LIBS})

graphlease_add_test(testing_sim_test
  LIBRARIES ${common} graphlease_audit_objects graphlease_contract_sim_backend
            graphlease_sim_test_main)

# The gate is a spinning kernel, which the simulator cannot run.
graphlease_add_test(testing_gpu_test
  SOURCES gate_test.cc
  LIBRARIES ${common} graphlease_contract_gpu_backend graphlease_gpu_test_main
  LABELS gpu)
