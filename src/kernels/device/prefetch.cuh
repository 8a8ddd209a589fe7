// Brings memory into the L2 cache ahead of its use.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_PREFETCH_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_PREFETCH_CUH_

#include <cstddef>

namespace graphlease::kernels {

// That cache is coherent, so earlier kernels may still be writing the line.
__device__ inline void PrefetchLine(const std::byte* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_PREFETCH_CUH_
