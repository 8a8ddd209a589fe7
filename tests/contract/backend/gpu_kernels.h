#ifndef GRAPHLEASE_TESTS_CONTRACT_BACKEND_GPU_KERNELS_H_
#define GRAPHLEASE_TESTS_CONTRACT_BACKEND_GPU_KERNELS_H_

#include <cuda_runtime_api.h>

#include <cstdint>

namespace graphlease::test {

// In pinned memory.
struct GateFlags {
  volatile int open;
  volatile int timed_out;
};

cudaError_t LoadKernels();

// Spins until flags->open is set, or else sets flags->timed_out.
cudaError_t LaunchGate(GateFlags* flags, uint64_t timeout_nanoseconds,
                       cudaStream_t stream);

}  // namespace graphlease::test

#endif  // GRAPHLEASE_TESTS_CONTRACT_BACKEND_GPU_KERNELS_H_
