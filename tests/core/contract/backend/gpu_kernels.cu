#include "tests/core/contract/backend/gpu_kernels.h"
#include "tests/core/contract/backend/kernels.h"

namespace graphlease::test {
namespace {

__device__ int FirstIndex() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int Stride() { return gridDim.x * blockDim.x; }

__device__ void AwaitPredecessor() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

__device__ void Fault() { *reinterpret_cast<volatile int*>(16) = 1; }

}  // namespace

#include "tests/core/contract/backend/kernels.inc"

__global__ void StoreClusterSizeKernel(int* y) {
#if __CUDA_ARCH__ >= 900
  *y = __clusterSizeInBlocks();
#endif
}

cudaError_t LoadKernels() {
  const auto load = [](const char* /*name*/, auto kernel) {
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, kernel);
  };
  ForEachKernel(load);
  return cudaGetLastError();
}

__global__ void MarkMultiprocessorKernel(int* used) {
  unsigned index = 0;
  asm("mov.u32 %0, %%smid;" : "=r"(index));
  used[index] = 1;
  __nanosleep(10'000);
}

}  // namespace graphlease::test
