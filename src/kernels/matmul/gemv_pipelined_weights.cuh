// A warp's stream of weights in a pipelined GEMV.
//
// A stage has a line for each of a tile's sixteen columns, with chunk c of line
// l in place c ^ (l % 8). Of row-major weights it has four blocks of 16 rows,
// each as the chunks of one half of the tile and then those of the other.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_WEIGHTS_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_WEIGHTS_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/line_copy.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/matmul/gemv_pipelined_kernel.h"
#include "src/kernels/matmul/int4_unpacker.cuh"

namespace graphlease::kernels {

// A slice of a tile. A warp takes its slices in order, tile after tile.
struct SlicePosition {
  int tile;
  int slice;
};

template <MmaMode kMode, bool kPacked, int kRows>
class WeightPipeline {
 public:
  using Params = PipelinedGemvParams;

  static constexpr int kOctets = (kRows + 7) / 8;

  // Fills all stages. The warp takes the slices from `first` to `end`, of tiles
  // that are `tile_stride` apart.
  __device__ WeightPipeline(const Params& params, const std::byte* b,
                            const std::byte* scales, const std::byte* zeros,
                            std::byte* shared, std::byte* stages,
                            SlicePosition first, int end, int tile_stride)
      : params_(params),
        b_(b),
        scales_(scales),
        zeros_(zeros),
        first_slice_(first.slice),
        end_(end),
        tile_stride_(tile_stride),
        copied_(Settled(SharedPlace(stages + PlaceOfCopy()))),
        read_(Settled(SharedPlace(stages + PlaceOfRead()))),
        words_(Settled(SharedPlace(stages + Params::kSliceBytes + Lane() * 4))),
        next_(first) {
    Enter();
#pragma unroll 1
    for (int i = 0; i < params.stages; ++i) Refill();
    FindRows(shared);
  }

  // Adds the products of the next slice, which is at `position` and is the
  // block's slice `number`. For each eight rows, `sums` has two accumulators.
  __device__ void Accumulate(SlicePosition position, int number,
                             float (&sums)[kOctets][2][4]) {
    AwaitStage();
    __syncwarp();
    const int later = number * Params::RowBytesOfSlice(kPacked);
    if constexpr (!kPacked) {
      AccumulatePlain(later, sums);
    } else if constexpr (kHasFewRows) {
      AccumulateIntegers(LoadPacked(position), later, sums[0][0]);
    } else {
      AccumulateUnpacked(LoadPacked(position), later, sums);
    }
    __syncwarp();
    Refill();
  }

  // Of the lane's two columns, in its row `turn`, once a tile is done.
  __device__ static float2 Total(const float (&sums)[kOctets][2][4], int turn) {
    const auto& [even, odd] = sums[turn / 2];
    const int i = turn % 2;
    if constexpr (kHasFewRows) {
      return {CombineLanes(even[i], 4, SumOf()),
              CombineLanes(even[i + 2], 4, SumOf())};
    }
    return {even[i] + odd[i], even[i + 2] + odd[i + 2]};
  }

 private:
  static constexpr int kLineBytes = Params::kLineBytes;
  static constexpr int kLength = Params::SliceLength(kPacked);
  static constexpr bool kHasFewRows = kRows == Params::kFewRows;
  static constexpr DataType kType = ElementTypeOf(kMode);
  // Of the scales or the zeros of half a tile, in a stage.
  static constexpr int kWordsBytes = Params::kLaneWordsBytes / 2;
  using Words = Packed<uint32_t, 2>;

  // The lane's 64 weights in each half of the tile. Each scale and zero has its
  // first 32 in the low bits.
  struct PackedWeights {
    Chunk integers[2][2];  // By 32, and then by half.
    Words scales;
    Words zeros;
  };

  __device__ static int Lane() { return threadIdx.x % kWarpSize; }

  __device__ bool IsRowMajor() const { return !kPacked && params_.row_major; }
  __device__ bool HasZeros() const {
    return params_.product.packing.zeros == PackingParams::Zeros::kPacked;
  }
  // Of the 64 packed weights that the lane multiplies in a column.
  __device__ bool SpansTwoBlocks() const {
    return params_.product.packing.block_shift == 5;
  }

  // In a stage, of the first chunk that the lane copies, and that it reads.
  __device__ int PlaceOfCopy() const {
    const int lane = Lane();
    return IsRowMajor()
               ? lane % 2 * 256 + (lane / 2 ^ lane % 2 * 4) * kChunkBytes
               : (lane ^ lane / 8) * kChunkBytes;
  }
  __device__ int PlaceOfRead() const {
    const int lane = Lane();
    if (kPacked)
      return lane / 4 * kLineBytes + (lane % 4 * 2 ^ lane / 4) * kChunkBytes;
    const int half = lane / 8 % 2;
    return IsRowMajor()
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

  // Columns past the last repeat it.
  __device__ int Column(int tile, int half, int within) const {
    return min(tile * params_.tile_step + params_.starts[half] + within,
               params_.product.columns - 1);
  }

  __device__ static int StartOf(SlicePosition at) {
    return at.slice * kLength + Lane() % 4 * 64;
  }
  __device__ int BlockOf(SlicePosition at) const {
    return StartOf(at) >> params_.product.packing.block_shift;
  }
  __device__ int64_t ScaleOffset(SlicePosition at, int half) const {
    const PackingParams& packing = params_.product.packing;
    return packing.scales_start + BlockOf(at) * 2 +
           int64_t{Column(at.tile, half, Lane() / 4)} *
               static_cast<int>(packing.scales_stride);
  }
  __device__ int64_t ZeroOffset(SlicePosition at, int half) const {
    const PackingParams& packing = params_.product.packing;
    return packing.zeros_start + (BlockOf(at) >> 1) +
           int64_t{Column(at.tile, half, Lane() / 4)} *
               static_cast<int>(packing.zeros_stride);
  }

  // Finds the chunks that the lane copies of the warp's first slice in a tile.
  __device__ void Enter() {
    const RowProductParams& product = params_.product;
    const std::byte* const b = b_ + product.b.start;
    const int first = next_.slice * kLength +
                      (IsRowMajor() ? Lane() / 2 : Lane() % 8 * (kLength / 8));
    left_ = product.k - first;
    if (IsRowMajor()) {
      const int column =
          Lane() % 2 == 0 ? Column(next_.tile, 0, 0) : Column(next_.tile, 1, 0);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        from_[i] =
            b + (column & -8) * 2 + int64_t{first + i * 16} * params_.pitch;
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int column = Column(next_.tile, i / 2, i % 2 * 4 + Lane() / 8);
        from_[i] = b + first / (kLength / 8) * kChunkBytes +
                   int64_t{column} * params_.pitch;
      }
    }
    if constexpr (kPacked) {
#pragma unroll
      for (int half = 0; half < 2; ++half)
        scales_from_[half] = scales_ + ScaleOffset(next_, half);
    }
  }

  // Or zeros. `from` is aligned.
  __device__ static void StartWordCopy(uint32_t to, const std::byte* from,
                                       bool read) {
    asm volatile(
        "{ .reg .pred skips;\n"
        "  setp.eq.u32 skips, %2, 0;\n"
        "  cp.async.ca.shared.global.L2::128B [%0], [%1], 4, skips; }" ::"r"(
            to),
        "l"(__cvta_generic_to_global(from)), "r"(uint32_t{read})
        : "memory");
  }

  // The aligned words in which the lane's scales and zeros lie.
  __device__ void StartWordCopies() {
    const uint32_t to = words_.address() + stage_;
    const bool read = StartOf(next_) < params_.product.k;
    if (SpansTwoBlocks()) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        StartWordCopy(to + half * kWordsBytes, scales_from_[half], read);
        scales_from_[half] += kLength / 32 * 2 << params_.team_shift;
      }
    } else {
#pragma unroll
      for (int half = 0; half < 2; ++half)
        StartWordCopy(to + half * kWordsBytes,
                      scales_ + (ScaleOffset(next_, half) & -4), read);
    }
    if (!HasZeros()) return;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      StartWordCopy(to + Params::kLaneWordsBytes + half * kWordsBytes,
                    zeros_ + (ZeroOffset(next_, half) & -4), read);
    }
  }

  // Starts to copy the next slice to the current stage, and leaves that.
  __device__ void Refill() {
    if (next_.tile < params_.tiles && next_.slice < end_) {
      const uint32_t to = copied_.address() + stage_;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        StartLineCopy((to ^ i % 2 * 64) + i * 512, from_[i],
                      left_ > (IsRowMajor() ? i * 16 : 0));
        from_[i] += params_.slice_step;
      }
      if constexpr (kPacked) StartWordCopies();
      left_ -= kLength << params_.team_shift;
      next_.slice += 1 << params_.team_shift;
      if (next_.slice >= end_) {
        next_ = {next_.tile + tile_stride_, first_slice_};
        if (next_.tile < params_.tiles) Enter();
      }
    }
    CloseCopyGroup();
    stage_ += params_.stage_bytes;
    if (stage_ == params_.stages * params_.stage_bytes) stage_ = 0;
  }

  // The instruction takes only a constant. Four stages in flight keep the
  // memory busy, so any more than that are waited for too.
  __device__ void AwaitStage() const {
    FinishCopyGroups<3>();
    if (params_.stages > 3) return;
    FinishCopyGroups<2>();
    if (params_.stages == 2) FinishCopyGroups<1>();
    if (params_.stages == 1) FinishCopyGroups<0>();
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

  __device__ void AccumulatePlain(int later,
                                  float (&sums)[kOctets][2][4]) const {
    const uint32_t first = read_.address() + stage_;
    uint32_t x[kOctets][2][4];
#pragma unroll
    for (int i = 0; i < 2 * kOctets; ++i)
      Load(rows_[i / 2] + later + i % 2 * 4 * kChunkBytes, x[i / 2][i % 2]);
    uint32_t weights[4][4];
    if (IsRowMajor()) {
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

  __device__ Words LoadWords(int start) const {
    return {words_.Load<uint32_t>(stage_ + start),
            words_.Load<uint32_t>(stage_ + start + kWordsBytes)};
  }

  __device__ PackedWeights LoadPacked(SlicePosition at) const {
    PackedWeights weights;
    auto& [integers, scales, zeros] = weights;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      integers[i / 2][i % 2] =
          LoadChunkAt(((read_.address() + stage_) ^ i / 2 * kChunkBytes) +
                      i % 2 * 8 * kLineBytes);
    }
    scales = LoadWords(0);
    zeros = {0x88, 0x88};
    if (params_.has_plain_scales) return weights;
    if (HasZeros()) {
      zeros = LoadWords(Params::kLaneWordsBytes);
#pragma unroll
      for (int half = 0; half < 2; ++half)
        zeros[half] >>= (ZeroOffset(at, half) & 3) * 8 + (BlockOf(at) & 1) * 4;
    }
    if (!SpansTwoBlocks()) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const uint32_t scale = scales[half] >> (ScaleOffset(at, half) & 2) * 8;
        scales[half] = LowHalves(scale, scale);
        zeros[half] = (zeros[half] & 15) * 0x11;
      }
    }
    return weights;
  }

  __device__ void AccumulateUnpacked(const PackedWeights& weights, int later,
                                     float (&sums)[kOctets][2][4]) const {
    const auto& [integers, scales, zeros] = weights;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      using Unpacker = Int4Unpacker<kType>;
      const Unpacker low(scales[0] >> 16 * i, zeros[0] >> 4 * i & 15);
      const Unpacker high(scales[1] >> 16 * i, zeros[1] >> 4 * i & 15);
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
  // the sums of its own blocks.
  __device__ void AccumulateIntegers(const PackedWeights& weights, int later,
                                     float (&sums)[4]) const {
    const auto& [integers, scales, zeros] = weights;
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
        // The float 2^23 + n is quicker to make than n.
        const float zero =
            __uint_as_float(0x4b000000U | (zeros[j / 2] >> 4 * i & 15)) -
            (kIsHalf ? 0x1p23F : 0x1p23F - 128);
        const float dot = dots[i][0][j] * (kIsHalf ? 0x1p24F : 1) +
                          (dots[i][1][j] * (kIsHalf ? 0x1p20F : 1) -
                           zero * row_sums[j % 2][i]);
        sums[j] += FloatFromBits(scales[j / 2] >> 16 * i, kType) * dot;
      }
    }
  }

  const Params& params_;
  const std::byte* const b_;
  const std::byte* const scales_;
  const std::byte* const zeros_;
  const int first_slice_;
  const int end_;
  const int tile_stride_;
  // The lane's places in the first stage.
  const SharedPlace copied_;
  const SharedPlace read_;
  const SharedPlace words_;
  // Its places in the first slice of each eight staged rows. With few rows, it
  // may read zeros instead.
  uint32_t rows_[kOctets];
  int reads_row_;
  uint32_t row_sums_[2];
  // In bytes, from the first stage to the current stage.
  int stage_ = 0;
  // The first slice that is in no stage yet, the lane's chunks and scales of
  // it, and how much of k there is from the first chunk on.
  SlicePosition next_;
  const std::byte* from_[4];
  const std::byte* scales_from_[2];
  int left_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_WEIGHTS_CUH_
