// Unpacks 4-bit weights two at a time, in 16-bit arithmetic. Only the product
// with the scale rounds, as it would in fp32.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_INT4_UNPACKER_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_INT4_UNPACKER_CUH_

#include <cstdint>
#include <type_traits>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// The weights of one block.
template <DataType kType>
class Int4Unpacker {
 public:
  __device__ Int4Unpacker(uint32_t scale_bits, uint32_t zero)
      : scale_(BitCast<Pair>(LowHalves(scale_bits, scale_bits))),
        low_bias_(BitCast<Pair>(kBias | zero * 0x00010001U)),
        high_bias_(BitCast<Pair>(0xd400d400U | zero * 0x00100010U)) {}

  // Elements i and i + 4 of the word's eight.
  __device__ uint32_t operator()(uint32_t word, int i) const {
    Pair integers;
    if (kType == DataType::kFloat16 && i % 2 == 1) {
      // Sixteen times the integer still fits, which saves a shift.
      const Pair sixteenth = BitCast<Pair>(0x2c002c00U);
      integers = __hfma2(Biased<0x00f000f0>(word >> 4 * (i - 1)), sixteenth,
                         high_bias_);
    } else {
      integers = __hsub2(Biased<0x000f000f>(word >> 4 * i), low_bias_);
    }
    return BitCast<uint32_t>(__hmul2(integers, scale_));
  }

 private:
  using Pair =
      std::conditional_t<kType == DataType::kFloat16, __half2, __nv_bfloat162>;
  // Twice the power of two whose last place is one: 1024 or 128.
  static constexpr uint32_t kBias =
      kType == DataType::kFloat16 ? 0x64006400U : 0x43004300U;

  // (word & kMask) | kBias, as one instruction.
  template <uint32_t kMask>
  __device__ static Pair Biased(uint32_t word) {
    uint32_t bits;
    asm("lop3.b32 %0, %1, %2, %3, 0xea;"
        : "=r"(bits)
        : "r"(word), "n"(kMask), "n"(kBias));
    return BitCast<Pair>(bits);
  }

  const Pair scale_;
  const Pair low_bias_;   // 1024 + zero, or 128 + zero.
  const Pair high_bias_;  // -(64 + zero), in fp16.
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_INT4_UNPACKER_CUH_
