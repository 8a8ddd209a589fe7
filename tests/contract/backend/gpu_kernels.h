#ifndef GRAPHLEASE_TESTS_CONTRACT_BACKEND_GPU_KERNELS_H_
#define GRAPHLEASE_TESTS_CONTRACT_BACKEND_GPU_KERNELS_H_

#include <cuda_runtime_api.h>

namespace graphlease::test {

cudaError_t LoadKernels();

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_CONTRACT_BACKEND_GPU_KERNELS_H_
