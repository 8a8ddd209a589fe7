# Running plans is tested through the plugin, against ONNX Runtime's CPU result.
graphlease_add_test(executor_test
  SOURCES index_errors_test.cc plan_cache_test.cc
  LIBRARIES graphlease_executor GTest::gtest_main)
