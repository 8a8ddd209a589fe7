#include "tests/benchmarks/session/kernels.h"

namespace graphlease::bench {
namespace {

__global__ void Add(uint32_t* sum, uint32_t amount) { *sum += amount; }

__global__ void AddAfterPredecessor(uint32_t* sum, uint32_t amount) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
  *sum += amount;
}

}  // namespace

Kernel AddKernel(bool programmatic) {
  return programmatic ? AddAfterPredecessor : Add;
}

}  // namespace graphlease::bench
