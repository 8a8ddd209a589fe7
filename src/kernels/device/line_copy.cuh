// Copies to shared memory for kernels that stream whole lines from DRAM.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_LINE_COPY_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_LINE_COPY_CUH_

#include <cstddef>
#include <cstdint>

namespace graphlease::kernels {

// As StartChunkCopy(), but the L2 cache fetches all of the chunk's line. It is
// quick only if eight neighbouring lanes copy the same line.
__device__ inline void StartLineCopy(uint32_t to, const std::byte* from,
                                     bool read) {
  asm volatile(
      "{ .reg .pred skips;\n"
      "  setp.eq.u32 skips, %2, 0;\n"
      "  cp.async.cg.shared.global.L2::128B [%0], [%1], 16, skips; }" ::"r"(to),
      "l"(__cvta_generic_to_global(from)), "r"(uint32_t{read})
      : "memory");
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_LINE_COPY_CUH_
