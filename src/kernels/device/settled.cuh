// For kernels so short that the arithmetic of their addresses matters: it is
// done while they wait for the kernel before them.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_SETTLED_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_SETTLED_CUH_

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {

// The value, worked out here and kept in registers. The compiler would put
// that off until its use, but cannot move a shuffle, even one from the lane to
// itself. The whole warp calls it, each lane with a value of its own. Early()
// needs no whole warp and costs no instruction, but does not bind ptxas.
template <typename T>
__device__ T Settled(T value) {
  uint32_t words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (uint32_t& word : words) word = __shfl_xor_sync(kAllLanes, word, 0);
  memcpy(&value, words, sizeof(T));
  return value;
}

// These two take 16 bytes of global memory. They have no branch, which would
// keep several from overlapping.
__device__ inline void LoadChunkIf(bool wanted, const std::byte* from,
                                   uint32_t (&words)[4]) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %4, 0;\n"
      "  @p ld.global.v4.u32 {%0, %1, %2, %3}, [%5]; }"
      : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
      : "r"(static_cast<uint32_t>(wanted)), "l"(from)
      : "memory");
}

__device__ inline void StoreChunkIf(bool wanted, std::byte* to, uint4 bits) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0;\n"
      "  @p st.global.v4.u32 [%1], {%2, %3, %4, %5}; }" ::"r"(
          static_cast<uint32_t>(wanted)),
      "l"(to), "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w)
      : "memory");
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_SETTLED_CUH_
