// A block of a tiled product streams its rows of a and columns of b through a
// ring of slots in shared memory. Its shape is a run-time value, so that a few
// kernels serve every size from a vector up.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_BLOCK_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_BLOCK_CUH_

#include <cstddef>

#include "src/kernels/device/cluster.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/matmul/sm80_copier.cuh"
#include "src/kernels/matmul/sm80_epilogue.cuh"
#include "src/kernels/matmul/sm80_kernel.h"
#include "src/kernels/matmul/sm80_warp.cuh"

namespace graphlease::kernels {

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

__device__ inline std::byte* InBlock(std::byte* shared,
                                     [[maybe_unused]] int rank) {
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

// `copier_of_a(tile, first_byte, bytes)` makes what copies that part along k of
// the tile's rows of a, as a StageCopier does.
template <MmaMode kMode, bool kTransposedB, int kWarpRows, typename MakeCopier>
__device__ __forceinline__ void MultiplyBlock(MakeCopier copier_of_a,
                                              const std::byte* b,
                                              const std::byte* bias,
                                              const std::byte* residual,
                                              std::byte* output,
                                              const TiledMatMulParams& params) {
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
  auto a_copier = copier_of_a(tile, first_k * kSize, k * kSize);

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

  AwaitPredecessorFirst();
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

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_BLOCK_CUH_
