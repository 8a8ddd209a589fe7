# Running plans is tested through the plugin, against ONNX Runtime's CPU result.
graphlease_add_test(executor_test
  SOURCES bound_tensors_test.cc index_errors_test.cc key_forecast_test.cc
          plan_cache_test.cc
  LIBRARIES graphlease_executor graphlease_test_heap GTest::gtest_main)
