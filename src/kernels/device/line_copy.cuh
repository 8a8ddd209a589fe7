// Copies to shared memory for kernels that stream whole lines from DRAM.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_LINE_COPY_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_LINE_COPY_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/mma.cuh"

namespace graphlease::kernels {

// As StartChunkCopy(), but the L2 cache fetches all of the chunk's line.
__device__ inline void StartLineCopy(void* to, const std::byte* from,
                                     bool read) {
  asm volatile(
      "{ .reg .pred skips;\n"
      "  setp.eq.u32 skips, %2, 0;\n"
      "  cp.async.cg.shared.global.L2::128B [%0], [%1], 16, skips; }" ::"r"(
          SharedAddress(to)),
      "l"(__cvta_generic_to_global(from)), "r"(uint32_t{read})
      : "memory");
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_LINE_COPY_CUH_
