// A warp's products of the weights in its stages, in a pipelined GEMV.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_WEIGHTS_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_WEIGHTS_CUH_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/matmul/gemv_pipelined_kernel.h"
#include "src/kernels/matmul/gemv_pipelined_stream.cuh"
#include "src/kernels/matmul/int4_unpacker.cuh"

namespace graphlease::kernels {

template <MmaMode kMode, bool kPacked, int kRows>
class WeightPipeline {
 public:
  using Params = PipelinedGemvParams;

  static constexpr int kOctets = (kRows + 7) / 8;

  // Fills all stages.
  __device__ WeightPipeline(const Params& params, const WarpWeights& weights,
                            std::byte* shared)
      : params_(params),
        stream_(params, weights),
        read_(Settled(SharedPlace(weights.stages + PlaceOfRead()))) {
    FindRows(shared);
  }

  // Adds the products of the next slice, which is `slice` of its tile and
  // `number` of the block's. For each eight rows, `sums` has two accumulators.
  template <bool kPlain>
  __device__ void Accumulate(int slice, int number,
                             float (&sums)[kOctets][2][4]) {
    stream_.template Await<kPlain>();
    const int later = number * Params::RowBytesOfSlice(kPacked);
    if constexpr (!kPacked) {
      AccumulateFloats(later, sums);
    } else if constexpr (kHasFewRows) {
      AccumulateIntegers(LoadPacked<kPlain>(slice), later, sums[0][0]);
    } else {
      AccumulateUnpacked(LoadPacked<kPlain>(slice), later, sums);
    }
    __syncwarp();
    stream_.template Refill<kPlain>();
  }

  // Of the lane's two columns, in its row `turn`, once a tile is done.
  __device__ static float2 Total(const float (&sums)[kOctets][2][4], int turn) {
    const auto& [even, odd] = sums[turn / 2];
    const int i = turn % 2;
    if constexpr (kHasFewRows) {
      return {CombineLanes(even[i], 4, SumOf()) / kUnit,
              CombineLanes(even[i + 2], 4, SumOf()) / kUnit};
    }
    return {even[i] + odd[i], even[i + 2] + odd[i + 2]};
  }

 private:
  static constexpr int kLineBytes = Params::kLineBytes;
  static constexpr bool kHasFewRows = kRows == Params::kFewRows;
  static constexpr DataType kType = ElementTypeOf(kMode);
  // What Masked() makes of an even element that is one.
  static constexpr float kUnit = kType == DataType::kFloat16 ? 0x1p-24F : 1;

  // The lane's 64 weights in each half of the tile.
  struct PackedWeights {
    RunScales runs;
    Chunk integers[2][2];  // By run, and then by half.
  };

  __device__ static int Lane() { return threadIdx.x % kWarpSize; }

  // In a stage, of the first chunk that the lane reads.
  __device__ int PlaceOfRead() const {
    const int lane = Lane();
    if (kPacked)
      return lane / 4 * kLineBytes + (lane % 4 * 2 ^ lane / 4) * kChunkBytes;
    const int half = lane / 8 % 2;
    return params_.row_major
               ? half * 256 +
                     ((lane / 16 * 8 + lane % 8) ^ half * 4) * kChunkBytes
               : lane % 16 * kLineBytes + (lane / 16 ^ lane % 8) * kChunkBytes;
  }

  // A lane without a row repeats the last, and its sums are dropped.
  __device__ void FindRows(std::byte* shared) {
    const RowProductParams& product = params_.product;
    const int g = Lane() / 4;
    const int t = Lane() % 4;
    const auto row = [&](int number) {
      return SharedAddress(shared) + product.rows_start +
             min(number, params_.group_rows - 1) * product.rows_pitch +
             (kPacked ? t * (kLineBytes + kChunkBytes)
                      : Lane() / 8 * kChunkBytes);
    };
    if constexpr (kHasFewRows) {
      if (threadIdx.x < Params::kZerosBytes / sizeof(float))
        At<float>(shared + Params::kNormSumsBytes +
                  threadIdx.x * sizeof(float)) = 0;
      reads_row_ = Settled<int>(g / 2 == t);
      // These zeros lie in other banks than what their neighbours read.
      rows_[0] =
          Settled(g / 2 == t ? row(g % 2)
                             : SharedAddress(shared) + Params::kNormSumsBytes +
                                   (g / 2 + 2) * kChunkBytes);
      for (int i = 0; i < 2; ++i) row_sums_[i] = Settled(row(i) + kLineBytes);
    } else {
#pragma unroll
      for (int i = 0; i < kOctets; ++i)
        rows_[i] = Settled(row(8 * i + (kPacked ? g : Lane() % 8)));
    }
  }

  // As LoadMatrices() and LoadTransposedMatrices(), from an address.
  template <bool kTransposes = false>
  __device__ static void Load(uint32_t row, uint32_t (&words)[4]) {
    if constexpr (kTransposes) {
      asm volatile(
          "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, "
          "[%4];"
          : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
          : "r"(row));
    } else {
      asm volatile(
          "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
          : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
          : "r"(row));
    }
  }

  __device__ static Chunk LoadChunkAt(uint32_t address) {
    Chunk chunk;
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(chunk[0]), "=r"(chunk[1]), "=r"(chunk[2]),
                   "=r"(chunk[3])
                 : "r"(address));
    return chunk;
  }

  __device__ void AccumulateFloats(int later,
                                   float (&sums)[kOctets][2][4]) const {
    const uint32_t first = read_.address() + stream_.stage();
    uint32_t x[kOctets][2][4];
#pragma unroll
    for (int i = 0; i < 2 * kOctets; ++i)
      Load(rows_[i / 2] + later + i % 2 * 4 * kChunkBytes, x[i / 2][i % 2]);
    uint32_t weights[4][4];
    if (params_.row_major) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        Load<true>((first ^ i % 2 * 64) + i * 512, weights[i]);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) Load(first ^ 2 * i * kChunkBytes, weights[i]);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int octet = 0; octet < kOctets; ++octet) {
        Multiply<kMode>(weights[i], x[octet][i / 2][i % 2 * 2],
                        x[octet][i / 2][i % 2 * 2 + 1], sums[octet][i % 2]);
      }
    }
  }

  template <bool kPlain>
  __device__ PackedWeights LoadPacked(int slice) const {
    PackedWeights weights = {stream_.template LoadScales<kPlain>(slice)};
    const uint32_t first = read_.address() + stream_.stage();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      weights.integers[i / 2][i % 2] =
          LoadChunkAt((first ^ i / 2 * kChunkBytes) + i % 2 * 8 * kLineBytes);
    }
    return weights;
  }

  __device__ void AccumulateUnpacked(const PackedWeights& weights, int later,
                                     float (&sums)[kOctets][2][4]) const {
    const auto& integers = weights.integers;
    const auto& [scales, zeros] = weights.runs;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      using Unpacker = Int4Unpacker<kType>;
      const Unpacker low(scales[0] >> 16 * i, zeros[i][0]);
      const Unpacker high(scales[1] >> 16 * i, zeros[i][1]);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const uint32_t first = integers[i][0][j];
        const uint32_t second = integers[i][1][j];
        const uint32_t values[2][4] = {
            {low(first, 0), high(second, 0), low(first, 2), high(second, 2)},
            {low(first, 1), high(second, 1), low(first, 3), high(second, 3)}};
#pragma unroll
        for (int octet = 0; octet < kOctets; ++octet) {
          const Chunk x =
              LoadChunkAt(rows_[octet] + later + (4 * i + j) * kChunkBytes);
          Multiply<kMode>(values[0], x[0], x[1], sums[octet][0]);
          Multiply<kMode>(values[1], x[2], x[3], sums[octet][1]);
        }
      }
    }
  }

  // Elements i and i + 4 of the word's eight. In fp16 they are subnormal: 2^-24
  // times the integer, or 2^-20 if i is odd. In bf16 they are 128 more.
  __device__ static uint32_t Masked(uint32_t word, int i) {
    if constexpr (kType == DataType::kFloat16)
      return word >> i / 2 * 8 & 0x000f000fU << i % 2 * 4;
    return (word >> 4 * i & 0x000f000fU) | 0x43004300U;
  }

  // Unpacking takes longer than all the rest, so this leaves the scales and the
  // zeros until after the products. The instruction's columns 2t and 2t + 1 are
  // the two rows in lane t's part of k, and zero elsewhere, so that a lane gets
  // the sums of its own blocks. Those are in units of kUnit.
  __device__ void AccumulateIntegers(const PackedWeights& weights, int later,
                                     float (&sums)[4]) const {
    const auto& integers = weights.integers;
    const auto& [scales, zeros] = weights.runs;
    const uint32_t row = rows_[0] + later * reads_row_;
    float row_sums[2][2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];"
                   : "=f"(row_sums[i][0]), "=f"(row_sums[i][1])
                   : "r"(row_sums_[i] + later));
    }
    float dots[2][2][4] = {};
#pragma unroll
    for (int j = 0; j < 4; ++j) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const uint32_t first = integers[i][0][j];
        const uint32_t second = integers[i][1][j];
        const Chunk x = LoadChunkAt(row + (4 * i + j) * kChunkBytes);
#pragma unroll
        for (int odd = 0; odd < 2; ++odd) {
          Multiply<kMode>({Masked(first, odd), Masked(second, odd),
                           Masked(first, odd + 2), Masked(second, odd + 2)},
                          x[2 * odd], x[2 * odd + 1], dots[i][odd]);
        }
      }
    }
    constexpr bool kIsHalf = kType == DataType::kFloat16;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        // The float whose last place is kUnit is quicker to add n to than n is
        // to convert.
        constexpr float kBase = 0x1p23F * kUnit;
        const float zero =
            __uint_as_float(__float_as_uint(kBase) | zeros[i][j / 2]) -
            (kIsHalf ? kBase : kBase - 128);
        const float dot =
            fmaf(-zero, row_sums[j % 2][i],
                 fmaf(dots[i][1][j], kIsHalf ? 0x1p-4F : 1, dots[i][0][j]));
        sums[j] += FloatFromBits(scales[j / 2] >> 16 * i, kType) * dot;
      }
    }
  }

  const Params& params_;
  std::conditional_t<kPacked, PackedStream<kRows>, FloatStream> stream_;
  // The lane's place in the first stage.
  const SharedPlace read_;
  // Its places in the first slice of each eight staged rows. With few rows, it
  // may read zeros instead.
  uint32_t rows_[kOctets];
  int reads_row_;
  uint32_t row_sums_[2];
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_WEIGHTS_CUH_
