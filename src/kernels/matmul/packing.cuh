// Reads the scales, zeros and integers of packed weights.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_PACKING_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_PACKING_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/matmul/packing_params.h"

namespace graphlease::kernels {

template <DataType kType>
__device__ uint32_t LoadScaleBits(const PackingParams& packing,
                                  const std::byte* scales, int64_t row,
                                  int64_t block) {
  return LoadFloatBits(scales + packing.scales_start +
                           row * packing.scales_stride + block * SizeOf(kType),
                       kType);
}

// The byte that holds a block's integer zero, for ZeroIn().
__device__ inline uint32_t LoadZeroByte(const PackingParams& packing,
                                        const std::byte* zeros, int64_t row,
                                        int64_t block) {
  if (packing.zeros != PackingParams::Zeros::kPacked) return 0;
  return At<uint8_t>(zeros + packing.zeros_start + row * packing.zeros_stride +
                     block * packing.bits / 8);
}

__device__ inline uint32_t ZeroIn(const PackingParams& packing, uint32_t byte,
                                  uint32_t block) {
  if (packing.zeros != PackingParams::Zeros::kPacked)
    return 1U << (packing.bits - 1);
  return byte >> (block * packing.bits % 8) & ((1U << packing.bits) - 1);
}

// Sixteen neighbours in a row, of 4 or 8 bits, which one thread loads and later
// unpacks.
template <DataType kType>
class PackedPiece {
 public:
  static constexpr int kElements = 16;
  static constexpr int kChunks = kElements * SizeOf(kType) / kChunkBytes;

  // `bytes` is the row, and `first` the piece's place in it. Unless it is
  // `wanted`, this reads nothing and the piece is zeros.
  __device__ void Load(const PackingParams& packing, const std::byte* bytes,
                       const std::byte* scales, const std::byte* zeros, int row,
                       int first, bool wanted) {
    block_ = first >> packing.block_shift;
    words_ = {};
    scale_bits_ = zero_byte_ = 0;
    if (!wanted) return;
    if (packing.bits == 8) {
      words_ = At<Chunk>(bytes + first);
    } else {
      const uint2 pair = At<uint2>(bytes + first / 2);
      words_[0] = pair.x;
      words_[1] = pair.y;
    }
    scale_bits_ = LoadScaleBits<kType>(packing, scales, row, block_);
    zero_byte_ = LoadZeroByte(packing, zeros, row, block_);
  }

  // As the matrix instructions take it.
  __device__ void Unpack(const PackingParams& packing,
                         Chunk (&chunks)[kChunks]) const {
    if (packing.bits == 8) {
      UnpackAs<8>(packing, chunks);
    } else {
      UnpackAs<4>(packing, chunks);
    }
  }

 private:
  // The float 2^23 + n, which is quicker to make than n.
  __device__ static float Biased(uint32_t n) {
    return __uint_as_float(0x4b000000U | n);
  }

  template <int kBits>
  __device__ void UnpackAs(const PackingParams& packing,
                           Chunk (&chunks)[kChunks]) const {
    const float scale = FloatFromBits(scale_bits_, kType);
    const float zero = Biased(ZeroIn(packing, zero_byte_, block_));
    const auto value = [&](int i) {
      const uint32_t n =
          words_[i * kBits / 32] >> (i * kBits % 32) & ((1U << kBits) - 1);
      return (Biased(n) - zero) * scale;
    };
#pragma unroll
    for (int i = 0; i < 4 * kChunks; ++i) {
      if constexpr (kType == DataType::kFloat32) {
        chunks[i / 4][i % 4] = __float_as_uint(value(i));
      } else {
        chunks[i / 4][i % 4] = PackPair(value(2 * i), value(2 * i + 1), kType);
      }
    }
  }

  Chunk words_;
  uint32_t scale_bits_;
  uint32_t zero_byte_;
  uint32_t block_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_PACKING_CUH_
