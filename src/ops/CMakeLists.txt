# Built once for both libraries below, so that the plugin needs no second
# shared library of ours.
add_library(graphlease_cublas_objects OBJECT cublas/library.cc cublas/product.cc)
graphlease_configure_target(graphlease_cublas_objects)
target_link_libraries(graphlease_cublas_objects PRIVATE graphlease_core absl::strings)

if(GRAPHLEASE_BUILD_OPS)
  add_library(graphlease_ops SHARED
    cublas/handle.cc cublas/public_matmul.cc $<TARGET_OBJECTS:graphlease_cublas_objects>)
  add_library(graphlease::ops ALIAS graphlease_ops)
  graphlease_configure_target(graphlease_ops)
  set_target_properties(graphlease_ops PROPERTIES
    EXPORT_NAME ops VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  target_link_libraries(graphlease_ops
    PUBLIC graphlease_core CUDA::cublas
    PRIVATE absl::strings ${CMAKE_DL_LIBS})
  graphlease_export_symbols(graphlease_ops PUBLIC "graphlease::ops::*")
  graphlease_install_library(graphlease_ops ops)
endif()

if(GRAPHLEASE_BUILD_PLUGIN)
  add_library(graphlease_kernels STATIC
    attention.cc
    cached_attention.cc
    checks.cc
    convolution_cudnn.cc
    convolution_tiled.cc
    elements.cc
    elementwise.cc
    gather.cc
    image.cc
    launch_shapes.cc
    matmul.cc
    matmul_cublas.cc
    matmul_tiled.cc
    matmul_tiling.cc
    move.cc
    norm.cc
    program.cc
    reduce.cc
    row_product.cc
    rows.cc
    scan.cc
    softmax.cc
    tensor.cc
    top_k.cc
    traversal.cc
    cudnn/library.cc
    cudnn/plan.cc
    cudnn/plan_store.cc
    device/attention_general.cu
    device/attention_tensor_core.cu
    device/cached_attention_kernel.cu
    device/convolution_tiled.cu
    device/expression_float.cu
    device/expression_general.cu
    device/image_kernels.cu
    device/matmul_kernel.cu
    device/matmul_tiled.cu
    device/move_kernel.cu
    device/norm_kernel.cu
    device/reduce_kernel.cu
    device/row_product_kernel.cu
    device/scan_kernel.cu
    device/scatter_kernel.cu
    device/softmax_kernel.cu
    device/top_k_kernel.cu
    $<TARGET_OBJECTS:graphlease_cublas_objects>)
  graphlease_configure_target(graphlease_kernels)
# The kernels are half of the plugin's size, and compress to a third.
target_compile_options(graphlease_kernels PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--compress-mode=size>)
  target_link_libraries(graphlease_kernels
    PUBLIC graphlease_core absl::inlined_vector
    PRIVATE absl::strings ${CMAKE_DL_LIBS})
endif()
