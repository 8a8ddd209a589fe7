// Sixteen bytes of a tensor, held in registers as the matrix instructions take
// them.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_CHUNKS_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_CHUNKS_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/indexer.h"

namespace graphlease::kernels {

using Chunk = Packed<uint32_t, 4>;

// Unless it is `wanted`, this reads nothing and gives zeros. It passes by the
// first-level cache.
__device__ inline Chunk LoadChunk(const std::byte* address, bool wanted) {
  Chunk chunk = {};
  asm volatile(
      "{ .reg .pred wanted;\n"
      "  setp.ne.u32 wanted, %5, 0;\n"
      "  @wanted ld.global.cg.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4]; }"
      : "+r"(chunk[0]), "+r"(chunk[1]), "+r"(chunk[2]), "+r"(chunk[3])
      : "l"(__cvta_generic_to_global(address)), "r"(uint32_t{wanted})
      : "memory");
  return chunk;
}

// Up to `count` elements that lie `stride` bytes apart, and then zeros.
template <int kElementBytes>
__device__ Chunk GatherChunk(const std::byte* address, int64_t stride,
                             int count) {
  Chunk chunk = {};
#pragma unroll
  for (int i = 0; i < kChunkBytes / kElementBytes; ++i, address += stride) {
    if constexpr (kElementBytes == 4) {
      chunk[i] = i < count ? At<uint32_t>(address) : 0;
    } else {
      chunk[i / 2] |= (i < count ? At<uint16_t>(address) : 0U) << (i % 2 * 16);
    }
  }
  return chunk;
}

// The low or high halves of two words, as one word.
__device__ inline uint32_t LowHalves(uint32_t first, uint32_t second) {
  return __byte_perm(first, second, 0x5410);
}

__device__ inline uint32_t HighHalves(uint32_t first, uint32_t second) {
  return __byte_perm(first, second, 0x7632);
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_CHUNKS_CUH_
