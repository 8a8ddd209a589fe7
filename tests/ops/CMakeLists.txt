graphlease_add_test(cublas_gpu_test
  SOURCES cublas_sessions_test.cc
  LIBRARIES graphlease_contract_fixtures graphlease_contract_gpu_backend graphlease::ops
            graphlease_gpu_test_main
  LABELS gpu)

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
    decoding_test.cc
    elementwise_test.cc
    gather_test.cc
    image_test.cc
    indexing_test.cc
    kernel_test.cc
    matmul_test.cc
    norm_test.cc
    public_api_test.cc
    reduce_test.cc
    softmax_test.cc
  LIBRARIES
    graphlease_ops_test_support graphlease::ops graphlease::graphlease
    graphlease_gpu_test_main graphlease_plan_interpreter absl::strings
  LABELS gpu divisible)

find_path(GRAPHLEASE_CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(GRAPHLEASE_CUDNN_INCLUDE_DIR)
  add_library(graphlease_cudnn_abi_check OBJECT cudnn_abi_check.cc)
  graphlease_configure_target(graphlease_cudnn_abi_check)
  target_include_directories(graphlease_cudnn_abi_check SYSTEM PRIVATE ${GRAPHLEASE_CUDNN_INCLUDE_DIR})
  target_compile_options(graphlease_cudnn_abi_check PRIVATE -Wno-deprecated-declarations)
  target_link_libraries(graphlease_cudnn_abi_check PRIVATE graphlease_core)
endif()
