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
#include "src/kernels/matmul/gemv_pipelined_kernel.h"
#include "src/kernels/matmul/int4_unpacker.cuh"

namespace graphlease::kernels {

// A slice of a tile. A warp takes its slices in order, tile after tile.
struct SlicePosition {
  __device__ static int Member(const PipelinedGemvParams& params) {
    return WarpNumber() & ((1 << params.team_shift) - 1);
  }

  // Neighbouring tiles go to different blocks, which evens out their loads.
  __device__ static SlicePosition First(const PipelinedGemvParams& params) {
    const int team = WarpNumber() >> params.team_shift;
    return {static_cast<int>(team * gridDim.x + blockIdx.x), Member(params)};
  }

  __device__ static int TilesInRound(const PipelinedGemvParams& params) {
    return (PipelinedGemvParams::kWarps >> params.team_shift) * gridDim.x;
  }

  __device__ bool Exists(const PipelinedGemvParams& params) const {
    return tile < params.tiles && slice < params.slices;
  }

  __device__ void Advance(const PipelinedGemvParams& params) {
    slice += 1 << params.team_shift;
    if (slice < params.slices) return;
    slice = Member(params);
    tile += TilesInRound(params);
  }

  int tile;
  int slice;
};

template <MmaMode kMode, bool kPacked>
class WeightPipeline {
 public:
  using Params = PipelinedGemvParams;

  // Fills all stages.
  __device__ WeightPipeline(const Params& params, const std::byte* b,
                            const std::byte* scales, const std::byte* zeros,
                            std::byte* shared)
      : params_(params),
        b_(b),
        scales_(scales),
        zeros_(zeros),
        stages_(shared + params.stages_start +
                WarpNumber() * params.stages * params.stage_bytes),
        next_(SlicePosition::First(params)) {
#pragma unroll 1
    for (int i = 0; i < params.stages; ++i) Refill();
    SlicePosition later = next_;
#pragma unroll 1
    for (int i = 0; i < params.prefetched_slices && later.Exists(params); ++i) {
      ForEachChunk(later, [](int /*number*/, const std::byte* from, bool read) {
        if (read) asm volatile("prefetch.global.L2 [%0];" ::"l"(from));
      });
      if constexpr (kPacked) {
        for (int half = 0; half < 2; ++half) {
          if (StartOf(later) < params.product.k) {
            asm volatile("prefetch.global.L2 [%0];" ::"l"(
                scales_ + ScaleOffset(later, half)));
          }
        }
      }
      later.Advance(params);
    }
  }

  // Adds the products of the next slice, which is at `position`. `rows` are the
  // lane's places in that slice of each eight staged rows. For each of those,
  // `sums` has two accumulators.
  template <int kOctets>
  __device__ void Accumulate(SlicePosition position,
                             const std::byte* const (&rows)[kOctets],
                             float (&sums)[kOctets][2][4]) {
    AwaitStage();
    if constexpr (kPacked) {
      AccumulatePacked(position, rows, sums);
    } else {
      AccumulatePlain(rows, sums);
    }
  }

  // Which of eight staged rows the lane reads, and where in a slice of it.
  __device__ static int RowOfLane() {
    return kPacked ? Lane() / 4 : Lane() % 8;
  }
  __device__ static int BytesIntoSlice() {
    return kPacked ? Lane() % 4 * kLineBytes : Lane() / 8 * kChunkBytes;
  }

 private:
  static constexpr int kLineBytes = Params::kLineBytes;
  static constexpr int kLength = Params::SliceLength(kPacked);

  __device__ static int Lane() { return threadIdx.x % kWarpSize; }

  __device__ bool IsRowMajor() const { return !kPacked && params_.row_major; }
  __device__ bool HasZeros() const {
    return params_.product.packing.zeros == PackingParams::Zeros::kPacked;
  }

  // Columns past the last repeat it.
  __device__ int Column(int tile, int half, int within) const {
    return min(tile * params_.tile_step + params_.starts[half] + within,
               params_.product.columns - 1);
  }

  // The four chunks that the lane copies.
  template <typename Visit>
  __device__ void ForEachChunk(SlicePosition at, Visit visit) const {
    const RowProductParams& product = params_.product;
    const std::byte* const b = b_ + product.b.start;
    if (IsRowMajor()) {
      const int column =
          Lane() % 2 == 0 ? Column(at.tile, 0, 0) : Column(at.tile, 1, 0);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int row = at.slice * kLength + i * 16 + Lane() / 2;
        visit(i, b + (column & -8) * 2 + int64_t{row} * params_.pitch,
              row < product.k);
      }
      return;
    }
    const int chunk = at.slice * 8 + Lane() % 8;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int column = Column(at.tile, i / 2, i % 2 * 4 + Lane() / 8);
      visit(i, b + chunk * kChunkBytes + int64_t{column} * params_.pitch,
            chunk * (kLength / 8) < product.k);
    }
  }

  // Of the 64 packed weights that the lane multiplies in each of two columns.
  __device__ static int StartOf(SlicePosition at) {
    return at.slice * kLength + Lane() % 4 * 64;
  }
  __device__ int BlockOf(SlicePosition at) const {
    return StartOf(at) >> params_.product.packing.block_shift;
  }
  __device__ bool SpansTwoBlocks() const {
    return params_.product.packing.block_shift == 5;
  }
  __device__ int64_t ScaleOffset(SlicePosition at, int half) const {
    const PackingParams& packing = params_.product.packing;
    return packing.scales_start + BlockOf(at) * 2 +
           int64_t{Column(at.tile, half, Lane() / 4)} *
               static_cast<int>(packing.scales_stride);
  }
  __device__ int64_t ZeroOffset(SlicePosition at, int half) const {
    const PackingParams& packing = params_.product.packing;
    return packing.zeros_start + BlockOf(at) / 2 +
           int64_t{Column(at.tile, half, Lane() / 4)} *
               static_cast<int>(packing.zeros_stride);
  }

  // The aligned word in which those bytes lie, as far as their end.
  __device__ static void StartWordCopy(std::byte* to, const std::byte* buffer,
                                       int64_t offset, int bytes, bool read) {
    asm volatile(
        "cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(SharedAddress(to)),
        "l"(__cvta_generic_to_global(buffer + (offset & -4))),
        "r"(read ? static_cast<int>(offset & 3) + bytes : 0)
        : "memory");
  }

  // Starts to copy the next slice to the current stage, and leaves that.
  __device__ void Refill() {
    std::byte* const stage = stages_ + stage_ * params_.stage_bytes;
    if (next_.Exists(params_)) {
      const int lane = Lane();
      const int place =
          IsRowMajor() ? lane % 2 * 256 + (lane / 2 ^ lane % 2 * 4) * kChunkBytes
                       : (lane ^ lane / 8) * kChunkBytes;
      ForEachChunk(next_, [&](int i, const std::byte* from, bool read) {
        StartLineCopy(stage + i * 512 + (place ^ i % 2 * 64), from, read);
      });
      if constexpr (kPacked) {
        std::byte* const words = stage + Params::kSliceBytes + lane * 8;
        const bool read = StartOf(next_) < params_.product.k;
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          StartWordCopy(words + half * 4, scales_, ScaleOffset(next_, half),
                        SpansTwoBlocks() ? 4 : 2, read);
        }
        if (HasZeros()) {
#pragma unroll
          for (int half = 0; half < 2; ++half) {
            StartWordCopy(words + Params::kLaneWordsBytes + half * 4, zeros_,
                          ZeroOffset(next_, half), 1, read);
          }
        }
      }
      next_.Advance(params_);
    }
    CloseCopyGroup();
    stage_ = stage_ + 1 == params_.stages ? 0 : stage_ + 1;
  }

  // The instruction takes only a constant.
  template <int kLeast = 1, int kMost = Params::kMaxStages>
  __device__ void AwaitStage() const {
    constexpr int kMiddle = (kLeast + kMost) / 2;
    if constexpr (kLeast == kMost) {
      FinishCopyGroups<kLeast - 1>();
      __syncwarp();
    } else if (params_.stages <= kMiddle) {
      AwaitStage<kLeast, kMiddle>();
    } else {
      AwaitStage<kMiddle + 1, kMost>();
    }
  }

  template <int kOctets>
  __device__ void AccumulatePlain(const std::byte* const (&rows)[kOctets],
                                  float (&sums)[kOctets][2][4]) {
    const std::byte* const stage = stages_ + stage_ * params_.stage_bytes;
    const int row = Lane() % 8;
    const int half = Lane() / 8 % 2;
    const int later = Lane() / 16;
    uint32_t weights[4][4];
    if (IsRowMajor()) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int place = (later * 8 + row) ^ half * 4 ^ i % 2 * 4;
        LoadTransposedMatrices(
            stage + i * 512 + half * 256 + place * kChunkBytes, weights[i]);
      }
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        LoadMatrices(stage + (half * 8 + row) * kLineBytes +
                         ((2 * i + later) ^ row) * kChunkBytes,
                     weights[i]);
      }
    }
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        uint32_t x[4];
        LoadMatrices(rows[octet] + i * 4 * kChunkBytes, x);
        Multiply<kMode>(weights[2 * i], x[0], x[1], sums[octet][0]);
        Multiply<kMode>(weights[2 * i + 1], x[2], x[3], sums[octet][1]);
      }
    }
    __syncwarp();
    Refill();
  }

  template <int kOctets>
  __device__ void AccumulatePacked(SlicePosition at,
                                   const std::byte* const (&rows)[kOctets],
                                   float (&sums)[kOctets][2][4]) {
    const std::byte* const stage = stages_ + stage_ * params_.stage_bytes;
    const int g = Lane() / 4;
    const int t = Lane() % 4;
    using Words = Packed<uint32_t, 2>;
    const std::byte* const words = stage + Params::kSliceBytes + Lane() * 8;
    Words scales = At<Words>(words);
    Words zeros = {0x88, 0x88};
    Chunk integers[2][2];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      integers[i / 2][i % 2] =
          At<Chunk>(stage + (i % 2 * 8 + g) * kLineBytes +
                    ((2 * t + i / 2) ^ g) * kChunkBytes);
    }
    if (HasZeros()) {
      zeros = At<Words>(words + Params::kLaneWordsBytes);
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
    __syncwarp();
    Refill();
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      using Unpacker = Int4Unpacker<ElementTypeOf(kMode)>;
      const Unpacker low(scales[0] >> 16 * i, zeros[0] >> 4 * i & 15);
      const Unpacker high(scales[1] >> 16 * i, zeros[1] >> 4 * i & 15);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const uint32_t first = integers[i][0][j];
        const uint32_t second = integers[i][1][j];
        const uint32_t weights[2][4] = {
            {low(first, 0), high(second, 0), low(first, 1), high(second, 1)},
            {low(first, 2), high(second, 2), low(first, 3), high(second, 3)}};
#pragma unroll
        for (int octet = 0; octet < kOctets; ++octet) {
          const Chunk x =
              At<Chunk>(rows[octet] + ((4 * i + j) ^ 2 * t) * kChunkBytes);
          Multiply<kMode>(weights[0], x[0], x[1], sums[octet][0]);
          Multiply<kMode>(weights[1], x[2], x[3], sums[octet][1]);
        }
      }
    }
  }

  const Params& params_;
  const std::byte* const b_;
  const std::byte* const scales_;
  const std::byte* const zeros_;
  std::byte* const stages_;
  int stage_ = 0;
  // The first that is in no stage yet.
  SlicePosition next_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_WEIGHTS_CUH_
