// Random numbers from Philox4x32-10, whose counter is the run and the position.

#ifndef GRAPHLEASE_SRC_KERNELS_RANDOM_RANDOM_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_RANDOM_RANDOM_KERNEL_H_

#include <cstddef>
#include <cstdint>

namespace graphlease::kernels {

// Moves the count of runs on, and leaves what it was in `run`. One thread.
using CountRunKernel = void (*)(const std::byte* runs, int64_t runs_start,
                                uint64_t* run);

// A thread makes four numbers.
struct RandomParams {
  int64_t count;
  int64_t output_start;
  uint64_t seed;
  bool normal;
};

using RandomKernel = void (*)(const uint64_t* run, std::byte* output,
                              RandomParams params);

CountRunKernel GetCountRunKernel();
RandomKernel GetRandomKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_RANDOM_RANDOM_KERNEL_H_
