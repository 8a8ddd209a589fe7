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

template <MmaMode kMode, bool kPacked>
class WeightPipeline {
 public:
  using Params = PipelinedGemvParams;

  // Fills all stages, from the warp's `first` slice on. Its tiles are
  // `tile_stride` apart.
  __device__ WeightPipeline(const Params& params, const std::byte* b,
                            const std::byte* scales, const std::byte* zeros,
                            std::byte* stages, SlicePosition first,
                            int tile_stride)
      : params_(params),
        b_(b),
        scales_(scales),
        zeros_(zeros),
        tile_stride_(tile_stride),
        copied_(Settled(SharedPlace(stages + PlaceOfCopy()))),
        read_(Settled(SharedPlace(stages + PlaceOfRead()))),
        words_(Settled(SharedPlace(stages + Params::kSliceBytes + Lane() * 8))),
        next_(first) {
    Enter();
#pragma unroll 1
    for (int i = 0; i < params.stages; ++i) Refill();
    if (next_.tile < params.tiles)
      for (int j = 0; j < params.prefetched_slices; ++j)
        if (left_ > (j * kLength << params.team_shift) && !IsRowMajor())
          for (int i = 0; i < 4; ++i) asm volatile("prefetch.global.L2 [%0];" ::"l"(from_[i] + (j * 128 << params.team_shift)));
  }

  // Adds the products of the next slice, which is at `position`. That starts
  // `later` bytes after the lane's places in each eight staged rows. For each of
  // those, `sums` has two accumulators.
  template <int kOctets>
  __device__ void Accumulate(SlicePosition position,
                             const uint32_t (&rows)[kOctets], int later,
                             float (&sums)[kOctets][2][4]) {
    AwaitStage();
    __syncwarp();
    if constexpr (kPacked) {
      AccumulatePacked(position, rows, later, sums);
    } else {
      AccumulatePlain(rows, later, sums);
    }
  }

  // Which of eight staged rows the lane reads, and where in a slice of it.
  __device__ static int RowOfLane() {
    return kPacked ? Lane() / 4 : Lane() % 8;
  }
  __device__ static int BytesIntoSlice() {
    return kPacked ? Lane() % 4 * (kLineBytes + kChunkBytes)
                   : Lane() / 8 * kChunkBytes;
  }

 private:
  static constexpr int kLineBytes = Params::kLineBytes;
  static constexpr int kLength = Params::SliceLength(kPacked);
  using Words = Packed<uint32_t, 2>;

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
               ? half * 256 + ((lane / 16 * 8 + lane % 8) ^ half * 4) * kChunkBytes
               : lane % 16 * kLineBytes + (lane / 16 ^ lane % 8) * kChunkBytes;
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
        from_[i] = b + (column & -8) * 2 + int64_t{first + i * 16} * params_.pitch;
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
        "  cp.async.ca.shared.global.L2::128B [%0], [%1], 4, skips; }" ::"r"(to),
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
        StartWordCopy(to + half * 4, scales_from_[half], read);
        scales_from_[half] += kLength / 32 * 2 << params_.team_shift;
      }
    } else {
#pragma unroll
      for (int half = 0; half < 2; ++half)
        StartWordCopy(to + half * 4, scales_ + (ScaleOffset(next_, half) & -4), read);
    }
    if (!HasZeros()) return;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      StartWordCopy(to + Params::kLaneWordsBytes + half * 4,
                    zeros_ + (ZeroOffset(next_, half) & -4), read);
    }
  }

  // Starts to copy the next slice to the current stage, and leaves that.
  __device__ void Refill() {
    if (next_.tile < params_.tiles && next_.slice < params_.slices) {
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
      if (next_.slice >= params_.slices) {
        next_ = {next_.tile + tile_stride_,
                 next_.slice & ((1 << params_.team_shift) - 1)};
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
          "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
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
                 : "=r"(chunk[0]), "=r"(chunk[1]), "=r"(chunk[2]), "=r"(chunk[3])
                 : "r"(address));
    return chunk;
  }

  template <int kOctets>
  __device__ void AccumulatePlain(const uint32_t (&rows)[kOctets], int later,
                                  float (&sums)[kOctets][2][4]) {
    const uint32_t first = read_.address() + stage_;
    uint32_t x[kOctets][2][4];
#pragma unroll
    for (int i = 0; i < 2 * kOctets; ++i)
      Load(rows[i / 2] + later + i % 2 * 4 * kChunkBytes, x[i / 2][i % 2]);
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
    __syncwarp();
    Refill();
  }

  template <int kOctets>
  __device__ void AccumulatePacked(SlicePosition at,
                                   const uint32_t (&rows)[kOctets], int later,
                                   float (&sums)[kOctets][2][4]) {
    Words scales = words_.Load<Words>(stage_);
    Words zeros = {0x88, 0x88};
    Chunk integers[2][2];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      integers[i / 2][i % 2] =
          LoadChunkAt(((read_.address() + stage_) ^ i / 2 * kChunkBytes) +
                      i % 2 * 8 * kLineBytes);
    }
    if (HasZeros()) {
      zeros = words_.Load<Words>(stage_ + Params::kLaneWordsBytes);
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
              LoadChunkAt(rows[octet] + later + (4 * i + j) * kChunkBytes);
          Multiply<kMode>(weights[0], x[0], x[1], sums[octet][0]);
          Multiply<kMode>(weights[1], x[2], x[3], sums[octet][1]);
        }
      }
    }
    __syncwarp();
    Refill();
  }

  const Params& params_;
  const std::byte* const b_;
  const std::byte* const scales_;
  const std::byte* const zeros_;
  const int tile_stride_;
  // The lane's places in the first stage.
  const SharedPlace copied_;
  const SharedPlace read_;
  const SharedPlace words_;
  // In bytes, from there to the current stage.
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
