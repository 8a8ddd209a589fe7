graphlease_add_test(cublas_gpu_test
  SOURCES cublas_sessions_test.cc
  LIBRARIES graphlease_contract_fixtures graphlease_contract_gpu_backend graphlease::ops
            graphlease_gpu_test_main
  LABELS gpu)
