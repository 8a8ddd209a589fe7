#include "tests/contract/backend/gpu_kernels.h"
#include "tests/contract/backend/kernels.h"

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

__device__ uint64_t Nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void GateKernel(GateFlags* flags, uint64_t timeout_nanoseconds) {
  const uint64_t start = Nanoseconds();
  while (flags->open == 0) {
    if (Nanoseconds() - start > timeout_nanoseconds) {
      flags->timed_out = 1;
      return;
    }
  }
}

}  // namespace

#include "tests/contract/backend/kernels.inc"

cudaError_t LoadKernels() {
  const auto load = [](const char* /*name*/, auto kernel) {
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, kernel);
  };
  ForEachKernel(load);
  load("GateKernel", GateKernel);
  return cudaGetLastError();
}

cudaError_t LaunchGate(GateFlags* flags, uint64_t timeout_nanoseconds,
                       cudaStream_t stream) {
  void* arguments[] = {&flags, &timeout_nanoseconds};
  return cudaLaunchKernel(GateKernel, 1, 1, arguments, 0, stream);
}

}  // namespace graphlease::test
