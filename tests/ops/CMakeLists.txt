# The harness needs the kernels' tensors, which only the plugin's build has.
if(NOT TARGET graphlease_kernels)
  return()
endif()

# Unlike the tests, the references and conversions are worth optimizing.
add_library(graphlease_ops_test_support STATIC guarded_tensor.cc reference.cc)
graphlease_configure_target(graphlease_ops_test_support)
target_link_libraries(graphlease_ops_test_support PUBLIC graphlease_kernels GTest::gtest)

graphlease_add_test(ops_gpu_test
  SOURCES
    attention_test.cc
    chain_test.cc
    elementwise_test.cc
    gather_test.cc
    kernel_test.cc
    matmul_test.cc
    norm_test.cc
    public_api_test.cc
    reduce_test.cc
    softmax_test.cc
  LIBRARIES
    graphlease_ops_test_support graphlease::ops graphlease::graphlease
    graphlease_gpu_test_main absl::strings
  LABELS gpu)
