# Enables CUDA for the GPU present, or for sm_90 when there is none.

option(GRAPHLEASE_PORTABLE_KERNELS "Compile for every GPU of compute capability 8.0 or later" OFF)
option(GRAPHLEASE_TEST_SM80_CODE "Run the kernels' code for 8.0 on any GPU, with GRAPHLEASE_TEST_CARD" OFF)

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(
    COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE capabilities ERROR_QUIET)
  string(REGEX MATCHALL "([89]|[1-9][0-9])\\.[0-9]\n" architectures "${capabilities}")
  string(REGEX REPLACE "[.\n]" "" architectures "${architectures}")
  if(GRAPHLEASE_PORTABLE_KERNELS)
    # Code for 8.0 also runs on 8.6, and GPUs after 12.x compile the last one's PTX.
    set(architectures 80-real 89-real 90-real 100-real 120)
  endif()
  list(REMOVE_DUPLICATES architectures)
  if(NOT architectures)
    set(architectures 90)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "GPU architectures, 80 or later")
endif()

set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)

# Older CMake does not know that nvcc has C++20.
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
endif()
