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
  # Only compute capability 9.0 has their instructions, so they are built for it whatever the other
  # kernels' architectures, and never launched elsewhere.
  add_library(graphlease_warpgroup_kernels OBJECT
    device/attention_warpgroup.cu device/matmul_warpgroup.cu)
  graphlease_configure_target(graphlease_warpgroup_kernels)
  set_target_properties(graphlease_warpgroup_kernels PROPERTIES CUDA_ARCHITECTURES 90a-real)
  target_compile_options(graphlease_warpgroup_kernels PRIVATE --compress-mode=size)
  target_link_libraries(graphlease_warpgroup_kernels PRIVATE graphlease_core)

  add_library(graphlease_kernels STATIC
    attention.cc
    cached_attention.cc
    checks.cc
    convolution_cudnn.cc
    convolution_product.cc
    elements.cc
    elementwise.cc
    gather.cc
    image.cc
    launch_shapes.cc
    matmul.cc
    matmul_cublas.cc
    matmul_tiled.cc
    matmul_tiling.cc
    matmul_warpgroup.cc
    matmul_warpgroup_tiling.cc
    move.cc
    norm.cc
    norm_residual.cc
    program.cc
    reduce.cc
    row_product.cc
    rows.cc
    scan.cc
    softmax.cc
    tensor.cc
    top_k.cc
    traversal.cc
    warpgroup_support.cc
    window_matrix.cc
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
    device/norm_residual.cu
    device/reduce_kernel.cu
    device/row_product_kernel.cu
    device/scan_kernel.cu
    device/scatter_kernel.cu
    device/softmax_kernel.cu
    device/top_k_kernel.cu
    device/window_matrix.cu
    $<TARGET_OBJECTS:graphlease_warpgroup_kernels>
    $<TARGET_OBJECTS:graphlease_cublas_objects>)
  graphlease_configure_target(graphlease_kernels)
  # From compute capability 9.0 on, the kernels are launched early and in clusters. Code for 8.x
  # knows of neither, so it carries no PTX that such a GPU could compile.
  get_target_property(architectures graphlease_kernels CUDA_ARCHITECTURES)
  list(TRANSFORM architectures REPLACE "^(8[0-9])(-virtual)?$" "\\1-real")
  set_target_properties(graphlease_kernels PROPERTIES CUDA_ARCHITECTURES "${architectures}")
  # The kernels are half of the plugin's size, and compress to a third.
  target_compile_options(graphlease_kernels PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--compress-mode=size>)
  # GCC remarks on an ancient change in how it passes over-aligned arguments, such as tensor maps.
  set_source_files_properties(matmul_warpgroup.cc PROPERTIES COMPILE_OPTIONS -Wno-psabi)
  target_link_libraries(graphlease_kernels
    PUBLIC graphlease_core absl::inlined_vector
    PRIVATE absl::strings ${CMAKE_DL_LIBS})
endif()
