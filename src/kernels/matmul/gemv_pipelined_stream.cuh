// A warp's stream of weights into its stages, in a pipelined GEMV. It takes its
// share of a tile's slices in order, tile after tile.
//
// A stage has a line for each of a tile's sixteen columns, with chunk c of line
// l in place c ^ (l % 8). Of row-major weights it has four blocks of 16 rows,
// each as the chunks of one half of the tile and then those of the other.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_STREAM_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_STREAM_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/line_copy.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/matmul/gemv_pipelined_kernel.h"

namespace graphlease::kernels {

// What a warp streams: its team's share of the slices from `first` to `end`, in
// the tiles from `tile` on that are `tile_stride` apart.
struct WarpWeights {
  const std::byte* b;
  const std::byte* scales;
  const std::byte* zeros;
  std::byte* stages;
  int tile;
  int tile_stride;
  int first;
  int end;
};

template <int kBusyStages>
class StageRing {
 public:
  using Params = PipelinedGemvParams;

  __device__ explicit StageRing(const Params& params) : params_(params) {}

  // In bytes, from the first stage to the current one.
  __device__ int stage() const { return stage_; }

  // For the current stage, once the first filling of all is over. The
  // instruction takes only a constant, so stages beyond those that keep the
  // memory busy are waited for too.
  template <bool kPlain>
  __device__ void Await() const {
    FinishCopyGroups<kBusyStages - 1>();
    if (!kPlain && params_.refills_few_stages) {
      FinishCopyGroups<2>();
      if (params_.stages == 2) FinishCopyGroups<1>();
      if (params_.stages == 1) FinishCopyGroups<0>();
    }
    __syncwarp();
  }

 protected:
  __device__ static int Lane() { return threadIdx.x % kWarpSize; }

  // After the copies to the current stage have been started.
  __device__ void Advance() {
    CloseCopyGroup();
    stage_ += params_.stage_bytes;
    if (stage_ == params_.stages * params_.stage_bytes) stage_ = 0;
  }

  const Params& params_;
  int stage_ = 0;
};

// Of 16-bit weights.
class FloatStream
    : public StageRing<PipelinedGemvParams::BusyStagesFor(false, 1)> {
 public:
  // Fills all stages.
  __device__ FloatStream(const Params& params, const WarpWeights& weights)
      : StageRing(params),
        weights_(weights),
        copied_(Settled(SharedPlace(weights.stages + PlaceOfCopy()))),
        tile_(weights.tile),
        slice_(weights.first) {
    Enter();
#pragma unroll 1
    for (int i = 0; i < params.stages; ++i) Refill<false>();
  }

  // Starts to copy the next slice to the current stage, and leaves that.
  template <bool kPlain>
  __device__ void Refill() {
    if (tile_ < params_.tiles && slice_ < weights_.end) {
      const uint32_t to = copied_.address() + stage_;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        StartLineCopy((to ^ i % 2 * 64) + i * 512, from_[i],
                      left_ > (params_.row_major ? i * 16 : 0));
        from_[i] += params_.slice_step;
      }
      left_ -= kLength << params_.team_shift;
      slice_ += 1 << params_.team_shift;
      if (slice_ >= weights_.end) {
        tile_ += weights_.tile_stride;
        slice_ = weights_.first;
        if (tile_ < params_.tiles) Enter();
      }
    }
    Advance();
  }

 private:
  static constexpr int kLength = Params::SliceLength(false);

  // In a stage, of the first chunk that the lane copies.
  __device__ int PlaceOfCopy() const {
    const int lane = Lane();
    return params_.row_major
               ? lane % 2 * 256 + (lane / 2 ^ lane % 2 * 4) * kChunkBytes
               : (lane ^ lane / 8) * kChunkBytes;
  }

  // Columns past the last repeat it.
  __device__ int Column(int half, int within) const {
    return min(tile_ * params_.tile_step + params_.starts[half] + within,
               params_.product.columns - 1);
  }

  // Finds the chunks that the lane copies of the warp's first slice in a tile.
  __device__ void Enter() {
    const RowProductParams& product = params_.product;
    const std::byte* const b = weights_.b + product.b.start;
    const int first =
        slice_ * kLength +
        (params_.row_major ? Lane() / 2 : Lane() % 8 * (kLength / 8));
    left_ = product.k - first;
    if (params_.row_major) {
      const int column = Lane() % 2 == 0 ? Column(0, 0) : Column(1, 0);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        from_[i] =
            b + (column & -8) * 2 + int64_t{first + i * 16} * params_.pitch;
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int column = Column(i / 2, i % 2 * 4 + Lane() / 8);
        from_[i] = b + first / (kLength / 8) * kChunkBytes +
                   int64_t{column} * params_.pitch;
      }
    }
  }

  const WarpWeights weights_;
  // The lane's place in the first stage.
  const SharedPlace copied_;
  // The first slice that is in no stage yet, the lane's chunks of it, and how
  // much of k there is from the first chunk on.
  int tile_;
  int slice_;
  const std::byte* from_[4];
  int left_;
};

// The lane's 64 packed weights in each half of a tile are two runs of 32.
struct RunScales {
  // By half, with the first run's in the low bits.
  uint32_t scales[2];
  // By run, and then by half.
  uint32_t zeros[2][2];
};

// Of 4-bit weights, whose arithmetic takes about as long as their loads. A
// scheduler has only two warps to choose from, so a branch between two slices
// would add all its latency. With kPlain there is none: that serves where the
// parameters say `is_plain`.
//
// What a stage holds for columns that do not exist is left over, and their sums
// are dropped.
template <int kRows>
class PackedStream
    : public StageRing<PipelinedGemvParams::BusyStagesFor(true, kRows)> {
 public:
  using Params = PipelinedGemvParams;

  // Fills all stages.
  __device__ PackedStream(const Params& params, const WarpWeights& weights)
      : Ring(params),
        packing_(params.product.packing),
        first_(weights.first),
        end_(weights.end),
        column_step_(weights.tile_stride * params.tile_step),
        copied_(Settled(
            SharedPlace(weights.stages + (Lane() ^ Lane() / 8) * kChunkBytes))),
        words_(Settled(
            SharedPlace(weights.stages + Params::kSliceBytes + Lane() * 4))),
        chunk_start_(Settled(Lane() % 8 * (kLength / 8))),
        runs_start_(Settled(Lane() % 4 * 64)),
        chunk_column_(Settled(Lane() / 8)),
        runs_column_(Settled(Lane() / 4)),
        b_(Early(weights.b + params.product.b.start + Lane() % 8 * kChunkBytes +
                 int64_t{params.starts[0] + chunk_column_} * params.pitch)),
        scales_(
            Early(weights.scales + packing_.scales_start +
                  (params.starts[0] + runs_column_) * packing_.scales_stride)),
        zeros_(
            Early(weights.zeros + packing_.zeros_start +
                  (params.starts[0] + runs_column_) * packing_.zeros_stride)),
        column_(first_ < end_ ? weights.tile * params.tile_step
                              : params.half_ends[0]),
        slice_(first_) {
#pragma unroll 1
    for (int i = 0; i < params.stages; ++i) Refill<false>();
  }

  // Of the current stage, which holds this slice.
  template <bool kPlain>
  __device__ RunScales LoadScales(int slice) const {
    RunScales runs = {{LoadWord(0, 0), LoadWord(0, 1)}, {{8, 8}, {8, 8}}};
    const uint32_t block = BlockOf<kPlain>(slice);
    const bool spans_two_blocks = packing_.block_shift == 5;
#pragma unroll
    for (int half = 0; !kPlain && half < 2; ++half) {
      // Tiles start a multiple of eight columns apart, so the place within a
      // word is the same in each.
      const uint32_t scale = LowBits(ScaleOf(0, half, block)) & 2;
      runs.scales[half] =
          __byte_perm(runs.scales[half], 0,
                      spans_two_blocks ? 0x3210 : 0x1010 + scale * 0x1111);
      // A stage has room for zeros only if there are any.
      const uint32_t word = LoadWord(HasZeros() ? 1 : 0, half);
      const uint32_t zeros =
          __funnelshift_r(HasZeros() ? word : 0x88888888, 0,
                          LowBits(ZeroOf(0, half, 0)) * 8 + block * 4);
      runs.zeros[0][half] = zeros & 15;
      runs.zeros[1][half] = zeros >> (spans_two_blocks ? 4 : 0) & 15;
    }
    return runs;
  }

  // Starts to copy the next slice to the current stage, and leaves that.
  template <bool kPlain>
  __device__ void Refill() {
    const uint32_t to = copied_.address() + stage_;
    const int left = params_.product.k - slice_ * kLength;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      StartChunk(Exists(i / 2, chunk_column_ + i % 2 * 4),
                 (to ^ i % 2 * 64) + i * 512, ChunkOf(i), chunk_start_ < left);
    }
    const uint32_t block = BlockOf<kPlain>(slice_);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const bool exists = Exists(half, runs_column_);
      const std::byte* const scale = ScaleOf(column_, half, block);
      StartWord(exists, words_.address() + PlaceOfWord(0, half),
                kPlain ? scale : WordOf(scale), runs_start_ < left);
      if constexpr (!kPlain) {
        StartWord(exists && HasZeros(), words_.address() + PlaceOfWord(1, half),
                  WordOf(ZeroOf(column_, half, block)), runs_start_ < left);
      }
    }
    Ring::Advance();
    slice_ += 1 << params_.team_shift;
    const bool ends_tile = slice_ >= end_;
    slice_ = ends_tile ? first_ : slice_;
    column_ += ends_tile ? column_step_ : 0;
  }

 private:
  using Ring = StageRing<Params::BusyStagesFor(true, kRows)>;
  using Ring::Lane;
  using Ring::params_;
  using Ring::stage_;
  static constexpr int kLength = Params::SliceLength(true);

  __device__ static uint32_t LowBits(const std::byte* address) {
    return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address));
  }
  __device__ static const std::byte* WordOf(const std::byte* address) {
    return reinterpret_cast<const std::byte*>(
        reinterpret_cast<uintptr_t>(address) & ~uintptr_t{3});
  }

  // These two copy as StartLineCopy() does, if they are `wanted`.
  __device__ static void StartChunk(bool wanted, uint32_t to,
                                    const std::byte* from, bool read) {
    asm volatile(
        "{ .reg .pred wanted, skips;\n"
        "  setp.ne.u32 wanted, %2, 0;\n"
        "  setp.eq.u32 skips, %3, 0;\n"
        "  @wanted cp.async.cg.shared.global.L2::128B [%0], [%1], 16, skips;"
        "}" ::"r"(to),
        "l"(__cvta_generic_to_global(from)), "r"(uint32_t{wanted}),
        "r"(uint32_t{read})
        : "memory");
  }
  __device__ static void StartWord(bool wanted, uint32_t to,
                                   const std::byte* from, bool read) {
    asm volatile(
        "{ .reg .pred wanted, skips;\n"
        "  setp.ne.u32 wanted, %2, 0;\n"
        "  setp.eq.u32 skips, %3, 0;\n"
        "  @wanted cp.async.ca.shared.global.L2::128B [%0], [%1], 4, skips;"
        "}" ::"r"(to),
        "l"(__cvta_generic_to_global(from)), "r"(uint32_t{wanted}),
        "r"(uint32_t{read})
        : "memory");
  }

  __device__ bool HasZeros() const {
    return packing_.zeros == PackingParams::Zeros::kPacked;
  }

  // That column of a half of the next slice's tile.
  __device__ bool Exists(int half, int within) const {
    return within < params_.half_ends[half] - column_;
  }

  // In columns, from the first half.
  __device__ int DistanceOf(int half) const {
    return half == 0 ? 0 : params_.starts[1] - params_.starts[0];
  }

  // That of the lane's first run.
  template <bool kPlain>
  __device__ uint32_t BlockOf(int slice) const {
    return static_cast<uint32_t>(slice * kLength + runs_start_) >>
           (kPlain ? 5 : packing_.block_shift);
  }

  // The lane's chunk i of the next slice.
  __device__ const std::byte* ChunkOf(int i) const {
    return b_ + slice_ * Params::kLineBytes +
           int64_t{column_ + DistanceOf(i / 2) + i % 2 * 4} * params_.pitch;
  }
  __device__ const std::byte* ScaleOf(int column, int half,
                                      uint32_t block) const {
    return scales_ + 2 * block +
           int64_t{column + DistanceOf(half)} *
               static_cast<int>(packing_.scales_stride);
  }
  __device__ const std::byte* ZeroOf(int column, int half,
                                     uint32_t block) const {
    return zeros_ + block / 2 +
           int64_t{column + DistanceOf(half)} *
               static_cast<int>(packing_.zeros_stride);
  }

  // Of the lane's scales (0) or zeros (1), from its first word.
  __device__ int PlaceOfWord(int kind, int half) const {
    return stage_ + (2 * kind + half) * (Params::kLaneWordsBytes / 2);
  }
  __device__ uint32_t LoadWord(int kind, int half) const {
    return words_.Load<uint32_t>(PlaceOfWord(kind, half));
  }

  const PackingParams& packing_;
  const int first_;
  const int end_;
  const int column_step_;
  // The lane's places in the first stage.
  const SharedPlace copied_;
  const SharedPlace words_;
  // Where the lane's first chunk and its runs lie in a slice, along k and in
  // half a tile.
  const int chunk_start_;
  const int runs_start_;
  const int chunk_column_;
  const int runs_column_;
  // Those in the first slice of tile 0.
  const std::byte* const b_;
  const std::byte* const scales_;
  const std::byte* const zeros_;
  // The first slice that is in no stage yet, and its tile times `tile_step`.
  int column_;
  int slice_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_STREAM_CUH_
