# Other libraries in a body. docs/libraries.md takes its examples from here.

function(graphlease_add_library_test name source)
  graphlease_add_test(${name}
    SOURCES ${source}
    LIBRARIES graphlease_contract_fixtures graphlease_contract_gpu_backend
              graphlease_gpu_test_main ${ARGN}
    LABELS gpu)
endfunction()

add_library(graphlease_library_bodies STATIC bodies.cu)
graphlease_configure_target(graphlease_library_bodies)
target_link_libraries(graphlease_library_bodies PRIVATE graphlease::core)

# Slim installations of the toolkit leave these libraries out.
if(TARGET CUDA::cublas AND TARGET CUDA::cufft AND TARGET CUDA::curand)
  graphlease_add_library_test(math_libraries_gpu_test math_libraries_test.cc
    CUDA::cublas CUDA::cufft CUDA::curand)
endif()
if(TARGET CUDA::nvrtc)
  graphlease_add_library_test(kernel_libraries_gpu_test kernel_libraries_test.cc
    graphlease_library_bodies CUDA::nvrtc)
endif()
find_library(GRAPHLEASE_CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(GRAPHLEASE_CUDNN_LIBRARY)
  graphlease_add_library_test(cudnn_gpu_test cudnn_test.cc ${GRAPHLEASE_CUDNN_LIBRARY})
endif()
find_library(GRAPHLEASE_NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
if(GRAPHLEASE_NCCL_LIBRARY)
  graphlease_add_library_test(nccl_gpu_test nccl_test.cc ${GRAPHLEASE_NCCL_LIBRARY})
endif()
