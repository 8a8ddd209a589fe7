#ifndef GRAPHLEASE_TESTS_CORE_CONTRACT_BACKEND_GPU_KERNELS_H_
#define GRAPHLEASE_TESTS_CORE_CONTRACT_BACKEND_GPU_KERNELS_H_

#include <cuda_runtime_api.h>

#include "tests/core/contract/backend/kernels.h"

namespace graphlease::test {

cudaError_t LoadKernels();

// Stores how many blocks its cluster has.
GRAPHLEASE_TEST_KERNEL void StoreClusterSizeKernel(int* y);
// Sets used[i] if a block runs on multiprocessor i.
GRAPHLEASE_TEST_KERNEL void MarkMultiprocessorKernel(int* used);

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_CORE_CONTRACT_BACKEND_GPU_KERNELS_H_
