# Unlike the tests, the references and conversions are worth optimizing.
add_library(graphlease_kernel_test_support STATIC guarded_tensor.cc reference.cc)
graphlease_configure_target(graphlease_kernel_test_support)
target_link_libraries(graphlease_kernel_test_support PUBLIC graphlease_kernels GTest::gtest)

file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
graphlease_add_test(kernels_gpu_test
  # The public library's products are checked with this folder's harness.
  SOURCES ${sources} ../ops/public_api_test.cc
  LIBRARIES
    graphlease_kernel_test_support graphlease::ops graphlease::graphlease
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
