// A block streams its rows of a and columns of b through a ring of slots in
// shared memory. The shape of a block is a run-time value, so that a few
// kernels serve every size from a vector up.

#include "src/ops/device/matmul_tiled.h"

#include "src/ops/device/matmul_epilogue.cuh"
#include "src/ops/device/matmul_warp.cuh"
#include "src/ops/device/mma.cuh"
#include "src/ops/device/thread.cuh"

namespace graphlease::kernels {
namespace {

// A thread's share of copying one operand, stage after stage: the same 16-byte
// chunk of every few runs. What lies past the end of k becomes zeros. Runs past
// the end of m or n are skipped, since no output depends on them.
template <bool kRunsAlongK, bool kInterleaved = false>
class StageCopier {
 public:
  // A stage is `runs` runs of `run_bytes`. The block's whole share of the
  // operand is `total_runs` runs of `total_bytes`.
  __device__ StageCopier(const std::byte* first, int64_t pitch, int tile_start,
                         int runs, int run_bytes, int total_runs,
                         int total_bytes) {
    const int chunks = run_bytes / 16;
    const int run = threadIdx.x >> Log2(chunks);
    const int byte = (threadIdx.x & (chunks - 1)) * 16;
    const int runs_at_once = blockDim.x >> Log2(chunks);
    from_ = first + run * pitch + byte;
    from_step_ = runs_at_once * pitch;
    to_ = tile_start + run * run_bytes +
          (byte ^ Swizzle<kInterleaved>(run, run_bytes));
    to_step_ = runs_at_once * run_bytes;
    // Four or more runs go at once, so a step changes one bit of it at most.
    swizzle_step_ = Swizzle<kInterleaved>(runs_at_once, run_bytes);
    const auto copies_within = [&](int limit) {
      return (limit - run + runs_at_once - 1) >> Log2(runs_at_once);
    };
    copies_ = copies_within(runs);
    copies_left_ = copies_within(total_runs);
    bytes_left_ = total_bytes - byte;
    stage_step_ = kRunsAlongK ? run_bytes : runs * pitch;
  }

  __device__ void StartNext(std::byte* slot) {
    const int bytes = max(0, min(16, bytes_left_));
    const std::byte* from = from_;
    int to = to_;
#pragma unroll 4
    for (int i = 0; i < copies_; ++i) {
      StartPartialChunkCopy(slot + to, from,
                            kRunsAlongK || i < copies_left_ ? bytes : 0);
      from += from_step_;
      to = (to + to_step_) ^ swizzle_step_;
    }
    from_ += stage_step_;
    if constexpr (kRunsAlongK) {
      bytes_left_ -= stage_step_;
    } else {
      copies_left_ -= copies_;
    }
  }

 private:
  const std::byte* from_;
  int64_t from_step_;
  int64_t stage_step_;
  int to_;
  int to_step_;
  int swizzle_step_;
  int copies_;
  int copies_left_;
  int bytes_left_;
};

// The instruction takes only a constant.
template <int kLow = 0, int kHigh = MatMulTiling::kMaxSlots>
__device__ void FinishAllGroupsBut(int latest) {
  constexpr int kMiddle = (kLow + kHigh) / 2;
  if constexpr (kMiddle == kLow) {
    FinishCopyGroups<kLow>();
  } else if (latest < kMiddle) {
    FinishAllGroupsBut<kLow, kMiddle>(latest);
  } else {
    FinishAllGroupsBut<kMiddle, kHigh>(latest);
  }
}

// AwaitPredecessor() in the other order, which measures faster here. Only a
// constant may be read before it.
__device__ void AwaitPredecessorThenRelease() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

__device__ void SynchronizeCluster() {
#if __CUDA_ARCH__ >= 900
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
#endif
}

// A block's shared memory may be written only once that block runs.
__device__ void AwaitClusterStart() {
#if __CUDA_ARCH__ >= 900
  __cluster_barrier_arrive_relaxed();
  __cluster_barrier_wait();
#endif
}

__device__ std::byte* InBlock(std::byte* shared, [[maybe_unused]] int rank) {
#if __CUDA_ARCH__ >= 900
  return static_cast<std::byte*>(__cluster_map_shared_rank(shared, rank));
#else
  return shared;
#endif
}

// Hands the warp's sums to the blocks that finish their rows, and waits for
// those of all other warps.
template <typename Warp>
__device__ void ExchangeSums(const TiledMatMulParams& params, const Warp& warp,
                             int first_row, int tile_rows, std::byte* part) {
  const int blocks = params.tiling.k_blocks;
  const auto store = [&](auto address_of_row) {
#pragma unroll
    for (int group = 0; group < Warp::kRowGroups; ++group) {
      const int row = first_row + 8 * group + threadIdx.x % kWarpSize / 4;
      if (row < tile_rows) warp.StoreSums(group, address_of_row(row));
    }
  };
  const int pitch = params.shared.sums_pitch;
  if (blocks == 1) {
    store([&](int row) { return part + row * pitch; });
    __syncthreads();
  } else {
    store([&](int row) {
      return InBlock(part + (row >> Log2(blocks)) * pitch, row & (blocks - 1));
    });
    SynchronizeCluster();
  }
}

template <MmaMode kMode, bool kTransposedB, int kWarpRows>
__global__ void __launch_bounds__(MatMulTiling::kMaxWarps* kWarpSize, 2)
    MultiplyTiles(const std::byte* a, const std::byte* b, const std::byte* bias,
                  const std::byte* residual, std::byte* output,
                  const __grid_constant__ TiledMatMulParams params) {
  using Warp = MatMulWarp<kMode, kTransposedB, kWarpRows>;
  constexpr int kSize = Warp::kElementBytes;
  extern __shared__ __align__(128) std::byte shared[];

  const MatMulTiling& tiling = params.tiling;
  const MatMulSharedLayout& layout = params.shared;
  const MatMulTile tile(params);
  const int first_k = tile.rank * params.block_k;
  const int k = max(0, min(params.block_k, params.k - first_k));
  const int stages =
      (k * kSize + tiling.stage_bytes - 1) >> Log2(tiling.stage_bytes);
  const int slots = min(tiling.slots, stages);
  const auto slot_at = [&](int slot) {
    return shared + slot * layout.slot_bytes;
  };

  using BCopier = StageCopier<kTransposedB, Warp::kInterleaved>;
  BCopier b_copier =
      kTransposedB
          ? BCopier(
                b + RunOffset(params.b, tile.first_column) + first_k * kSize,
                params.b.pitch, layout.b_start, tile.columns,
                tiling.stage_bytes, tile.columns, k * kSize)
          : BCopier(
                b + RunOffset(params.b, first_k) + tile.first_column * kSize,
                params.b.pitch, layout.b_start, tiling.stage_bytes / kSize,
                tiling.columns() * kSize, k, tile.columns * kSize);
  if (params.b_is_constant) {
#pragma unroll 1
    for (int slot = 0; slot < slots; ++slot) b_copier.StartNext(slot_at(slot));
  }
  StageCopier<true> a_copier(
      a + RunOffset(params.a, tile.first_row) + first_k * kSize, params.a.pitch,
      0, tile.rows, tiling.stage_bytes, tile.rows, k * kSize);

  const int index = threadIdx.x / kWarpSize;
  const int split = index & (tiling.k_warps - 1);
  const int place = index >> Log2(tiling.k_warps);
  const int first_row = (place >> Log2(tiling.column_warps)) * kWarpRows;
  const int first_column =
      (place & (tiling.column_warps - 1)) * MatMulTiling::kWarpColumns;
  Warp warp(layout, first_row, first_column, tile.rows);
  MatMulEpilogue<ElementTypeOf(kMode)> epilogue(params, tile, bias, residual,
                                                output);
  if (tiling.k_blocks > 1) AwaitClusterStart();

  AwaitPredecessorThenRelease();
#pragma unroll 1
  for (int slot = 0; slot < slots; ++slot) {
    a_copier.StartNext(slot_at(slot));
    if (!params.b_is_constant) b_copier.StartNext(slot_at(slot));
    CloseCopyGroup();
  }
  epilogue.StartLoads();

  int started = slots;
  int slot = 0;
  int last_slot = 0;
#pragma unroll 1
  for (int stage = 0; stage < stages; ++stage) {
    FinishAllGroupsBut(started - stage - 1);
    __syncthreads();
    if (stage > 0 && started < stages) {
      a_copier.StartNext(slot_at(last_slot));
      b_copier.StartNext(slot_at(last_slot));
      CloseCopyGroup();
      ++started;
    }
    const int end =
        min(tiling.stage_bytes, k * kSize - stage * tiling.stage_bytes);
#pragma unroll 1
    for (int byte = split * MatMulTiling::kStepBytes; byte < end;
         byte += tiling.k_warps * MatMulTiling::kStepBytes) {
      warp.AddStep(slot_at(slot), byte);
    }
    last_slot = slot;
    slot = slot + 1 == slots ? 0 : slot + 1;
  }

  const int part = tile.rank * tiling.k_warps + split;
  ExchangeSums(params, warp, first_row, tile.rows,
               shared + layout.sums_start + part * layout.sums_stride +
                   4 * first_column);
  epilogue.Finish(shared);
}

template <MmaMode kMode>
TiledMatMulKernel KernelOf(bool b_transposed, int warp_rows) {
  if (warp_rows == 16) {
    return b_transposed ? MultiplyTiles<kMode, true, 16>
                        : MultiplyTiles<kMode, false, 16>;
  }
  return b_transposed ? MultiplyTiles<kMode, true, 32>
                      : MultiplyTiles<kMode, false, 32>;
}

}  // namespace

TiledMatMulKernel TiledMatMulKernelFor(DataType type, bool allow_tf32,
                                       bool b_transposed, int warp_rows) {
  if (type == DataType::kFloat16)
    return KernelOf<MmaMode::kFloat16>(b_transposed, warp_rows);
  if (type == DataType::kBFloat16)
    return KernelOf<MmaMode::kBFloat16>(b_transposed, warp_rows);
  return allow_tf32 ? KernelOf<MmaMode::kTf32>(b_transposed, warp_rows)
                    : KernelOf<MmaMode::kSplitTf32>(b_transposed, warp_rows);
}

}  // namespace graphlease::kernels
