// One warp streams the block's tiles of a and b through a ring of slots in
// shared memory, and one or two warpgroups multiply them. A constant b fills
// the ring while the kernel before this one still runs.

#include "src/kernels/matmul/sm90_kernel.h"

#include <iterator>

#include "src/kernels/device/bulk_copy.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/device/warpgroup.cuh"
#include "src/kernels/matmul/sm90_direct.cuh"
#include "src/kernels/matmul/sm90_epilogue.cuh"
#include "src/kernels/matmul/sm90_im2col.cuh"

namespace graphlease::kernels {
namespace {

using Params = WarpgroupMatMulParams;
constexpr int kStageDepth = WarpgroupTiling::kStageDepth;
constexpr int kStageBytes = WarpgroupTiling::kStageBytes;
constexpr int kMaxSlots = WarpgroupTiling::kMaxSlots;

// This block's part of k, and its place in shared memory.
struct Ring {
  __device__ Ring(const Params& params, uint32_t shared)
      : a(shared),
        b(shared + params.shared.b_start),
        a_bytes(params.tiling.rows * kStageBytes),
        filled{shared + params.shared.barriers_start},
        emptied(filled[kMaxSlots]),
        summed(emptied[kMaxSlots + 1]),
        first_stage(blockIdx.x * params.block_stages),
        stages(min(params.block_stages, params.stages - first_stage)),
        slots(min(params.tiling.slots, stages)) {}

  const uint32_t a;
  const uint32_t b;
  const int a_bytes;
  // One of each for each slot. A spare `emptied` follows, for the stage before
  // the first.
  const Barrier filled;
  const Barrier emptied;
  // Counts the sums that the cluster sends here.
  const Barrier summed;
  const int first_stage;
  const int stages;
  const int slots;
};

struct RingPosition {
  __device__ void Advance(const Ring& ring) {
    if (++slot < ring.slots) return;
    slot = 0;
    parity ^= 1;
  }

  int slot = 0;
  int parity = 0;
};

__device__ void PrefetchUpcoming(const Params& params) {
  const int64_t first =
      int64_t{params.upcoming_share} *
      ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x);
  if (first >= params.upcoming_bytes) return;
  PrefetchBytes(params.upcoming + first,
                min(params.upcoming_share,
                    params.upcoming_bytes - static_cast<int>(first)));
}

// One thread calls each of the two below.
template <int kColumns>
__device__ void Prepare(const Params& params, const Ring& ring) {
  PrefetchMap(params.b);
  PrefetchMap(params.a);
  // In a loop, each would pay for a fence of its own.
#pragma unroll
  for (int slot = 0; slot < kMaxSlots; ++slot) ring.filled[slot].Initialize(1);
#pragma unroll
  for (int slot = 0; slot <= kMaxSlots; ++slot)
    ring.emptied[slot].Initialize(params.tiling.warps());
  ring.summed.Initialize(1);
  ring.summed.ArriveAndExpect(params.tiling.k_blocks * OwnRowPairs(params) *
                              (kColumns / 8) *
                              WarpgroupSharedLayout::kPieceBytes);
  PublishBarriers();
}

template <int kColumns>
__device__ void Load(const Params& params, const Ring& ring) {
  constexpr int kPanel = WarpgroupTiling{.columns = kColumns}.panel_columns();
  const int row = blockIdx.y * params.tiling.rows;
  const int column = blockIdx.z * kColumns;
  const auto start_b = [&](int stage, int slot) {
    const int k = (ring.first_stage + stage) * params.stage_depth;
    const uint32_t tile = ring.b + slot * kColumns * kStageBytes;
    ring.filled[slot].ArriveAndExpect(ring.a_bytes + kColumns * kStageBytes);
    if (params.b_transposed)
      return StartBoxCopy(tile, params.b, k, column, ring.filled[slot]);
#pragma unroll
    for (int i = 0; i < kColumns; i += kPanel) {
      StartBoxCopy(tile + i * kStageBytes, params.b, column + i, k,
                   ring.filled[slot]);
    }
  };
  const bool gathers = params.windows.images > 0;
  WindowBoxes windows;
  // In the order of the stages.
  const auto start_a = [&](int stage, int slot) {
    if (gathers) {
      return windows.StartNext(params.windows, ring.a + slot * ring.a_bytes,
                               params.a, ring.filled[slot]);
    }
    StartBoxCopy(ring.a + slot * ring.a_bytes, params.a,
                 (ring.first_stage + stage) * params.stage_depth, row,
                 ring.filled[slot]);
  };

  if (params.b_is_constant) {
#pragma unroll 1
    for (int slot = 0; slot < ring.slots; ++slot) start_b(slot, slot);
  }
  if (gathers) windows.Seek(params.windows, row, ring.first_stage);
  AwaitEarlierWork();
#pragma unroll 1
  for (int slot = 0; slot < ring.slots; ++slot) {
    if (!params.b_is_constant) start_b(slot, slot);
    start_a(slot, slot);
  }
  ReleaseSuccessor();
  RingPosition at;
#pragma unroll 1
  for (int stage = ring.slots; stage < ring.stages; ++stage) {
    ring.emptied[at.slot].Await(at.parity);
    start_b(stage, at.slot);
    start_a(stage, at.slot);
    at.Advance(ring);
  }
  PrefetchUpcoming(params);
}

template <DataType kType, bool kTransposedB, int kColumns>
__device__ void MultiplyAs(const Ring& ring, int warp,
                           float (&sums)[kColumns / 2]) {
  constexpr int kStepDepth = 16;
  constexpr int kBRun =
      kTransposedB ? kStageBytes
                   : 2 * WarpgroupTiling{.columns = kColumns}.panel_columns();
  const uint64_t first_a = DescribeOperand(
      ring.a + warp / 4 * WarpgroupTiling::kGroupRows * kStageBytes,
      kStageBytes);
  const uint64_t first_b = DescribeOperand(ring.b, kBRun, kStageDepth * kBRun);
  const bool hands_back = threadIdx.x % kWarpSize == 0;
  Barrier used = ring.emptied[kMaxSlots];
  bool adds = false;
  int parity = 0;
  int stages_left = ring.stages;
#pragma unroll 1
  do {
    // The tensor cores queue little, so the way from one stage to the next is
    // kept short: a few additions, and a barrier that was tested in advance.
    uint64_t a = first_a;
    uint64_t b = first_b;
    Barrier filled = ring.filled;
    int slots_left = min(stages_left, ring.slots);
    bool is_ready = false;
#pragma unroll 1
    do {
      if (!is_ready) filled.Await(parity);
      is_ready = filled[1].HasEnded(parity);
      OpenProductGroup();
#pragma unroll
      for (int k = 0; k < kStageDepth; k += kStepDepth) {
        StartProduct<kType, kTransposedB>(
            Advanced(a, 2 * k), Advanced(b, k * (kTransposedB ? 2 : kBRun)),
            k > 0 || adds, sums);
      }
      CloseProductGroup();
      adds = true;
      a = Advanced(a, ring.a_bytes);
      b = Advanced(b, kColumns * kStageBytes);
      FinishProductGroups<1>();
      if (hands_back) used.Arrive();
      used = filled[kMaxSlots];
      filled = filled[1];
    } while (--slots_left > 0);
    parity ^= 1;
    stages_left -= ring.slots;
  } while (stages_left > 0);
  FinishProductGroups<0>();
  Pin(sums);
}

template <int kColumns, bool kMixed>
__device__ void Multiply(const Params& params, const Ring& ring, int warp,
                         float (&sums)[kColumns / 2]) {
  constexpr DataType kHalf = DataType::kFloat16;
  constexpr DataType kBrain = DataType::kBFloat16;
  if (kMixed && params.type == DataType::kFloat32) {
    MultiplyAs<DataType::kFloat32, true, kColumns>(ring, warp, sums);
  } else if (params.type == kHalf && params.b_transposed) {
    MultiplyAs<kHalf, true, kColumns>(ring, warp, sums);
  } else if (params.type == kHalf) {
    MultiplyAs<kHalf, false, kColumns>(ring, warp, sums);
  } else if (params.b_transposed) {
    MultiplyAs<kBrain, true, kColumns>(ring, warp, sums);
  } else {
    MultiplyAs<kBrain, false, kColumns>(ring, warp, sums);
  }
}

// Among all but the warp that loads.
__device__ void SynchronizeWarpgroups(int threads) {
  asm volatile("bar.sync 1, %0;" ::"r"(threads) : "memory");
}

template <int kColumns>
__device__ void StartBiasCopy(const Params& params, const std::byte* bias,
                              std::byte* shared) {
  if (threadIdx.x >= kColumns / 8) return;
  const int column = blockIdx.z * kColumns + 8 * threadIdx.x;
  StartChunkCopy(shared + params.shared.bias_start + 16 * threadIdx.x,
                 bias + params.bias.start + 2 * column,
                 params.has_bias && column < params.n);
}

// Where a thread's sums go: to the block that finishes their rows.
struct Delivery {
  __device__ static Delivery Of(const Params& params, const Ring& ring,
                                int columns) {
    const WarpgroupSharedLayout& layout = params.shared;
    const int pair = threadIdx.x / 4;
    const uint32_t own = layout.sums_start + threadIdx.x * sizeof(Quad);
    if (params.tiling.k_blocks == 1) return {own};
    const int owner = min(pair / layout.row_pairs, params.tiling.k_blocks - 1);
    return {
        InBlock(
            ring.a + own + blockIdx.x * (columns / 8) * layout.sums_pitch -
                owner * layout.row_pairs * WarpgroupSharedLayout::kPieceBytes,
            owner),
        {InBlock(ring.summed.address, owner)}};
  }

  template <int kCount>
  __device__ void Make(const Params& params, const float (&sums)[kCount],
                       std::byte* shared) const {
    const int pitch = params.shared.sums_pitch;
    if (params.tiling.k_blocks == 1) {
#pragma unroll
      for (int i = 0; i < kCount; i += 4) {
        At<Quad>(shared + first + i / 4 * pitch) = {sums[i], sums[i + 1],
                                                    sums[i + 2], sums[i + 3]};
      }
    } else {
#pragma unroll
      for (int i = 0; i < kCount; i += 4)
        SendQuad(first + i / 4 * pitch, &sums[i], summed);
    }
  }

  // An offset in this block, or an address in the cluster.
  uint32_t first;
  Barrier summed;
};

template <int kColumns, bool kMixed, bool kImage>
__global__ void __launch_bounds__(
    WarpgroupTiling{.rows = WarpgroupTiling::kMaxRows}.threads(),
    kColumns <= 128 ? 2 : 1)
    MultiplyOnWarpgroups(const std::byte* bias, const std::byte* residual,
                         std::byte* output,
                         const __grid_constant__ Params params) {
  extern __shared__ __align__(1024) std::byte panels[];
  const Ring ring(params, SharedAddress(panels));
  // The shuffle shows the compiler that the warp agrees on it.
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0);
  const bool loads = warp == params.tiling.warps();
  const bool in_cluster = params.tiling.k_blocks > 1;
  if (loads && IsElected()) Prepare<kColumns>(params, ring);
  __syncthreads();
  if (in_cluster) __cluster_barrier_arrive_relaxed();

  if (loads) {
    if (IsElected()) Load<kColumns>(params, ring);
    return;
  }
  const DirectEpilogue<kColumns, kMixed, kImage> direct(params, warp, panels,
                                                        output);
  WarpgroupEpilogue<kColumns, kMixed, kImage> epilogue(params, panels, bias,
                                                       residual, output);
  const Delivery delivery = Settled(Delivery::Of(params, ring, kColumns));
  const int threads = params.tiling.warps() * kWarpSize;
  const bool in_tile = warp * WarpgroupTiling::kWarpRows < params.tiling.rows;
  // A block's shared memory may be written only once that block runs.
  if (in_cluster) __cluster_barrier_wait();

  AwaitPredecessorFirst();
  StartBiasCopy<kColumns>(params, bias, panels);
  epilogue.StartResidual();
  float sums[kColumns / 2];
  Multiply<kColumns, kMixed>(params, ring, warp, sums);
  FinishChunkCopies();
  // Sums take the place of the slots, which other warps may still be reading.
  if (!in_cluster) SynchronizeWarpgroups(threads);
  if (params.finishes_directly) {
    const bool is_wide = kMixed && params.has_fp32_result;
    if (in_tile && !is_wide) direct.Finish(sums);
    if (in_tile && is_wide) StoreSums(params, warp, sums, output);
    return;
  }
  if (in_tile) delivery.Make(params, sums, panels);
  SynchronizeWarpgroups(threads);
  if (in_cluster) ring.summed.Await(0);
  epilogue.Finish();
}

template <bool kImage, size_t kIndex = 0>
WarpgroupMatMulKernel KernelOfWidth(int columns, bool mixed) {
  constexpr int kWidth = WarpgroupTiling::kWidths[kIndex];
  if constexpr (kIndex + 1 < std::size(WarpgroupTiling::kWidths)) {
    if (columns != kWidth)
      return KernelOfWidth<kImage, kIndex + 1>(columns, mixed);
  }
  return mixed ? MultiplyOnWarpgroups<kWidth, true, kImage>
               : MultiplyOnWarpgroups<kWidth, false, kImage>;
}

}  // namespace

WarpgroupMatMulKernel WarpgroupMatMulKernelFor(int columns, bool mixed,
                                               Activation activation) {
  const bool image = activation == Activation::kSilu ||
                     activation == Activation::kHardSwish ||
                     activation == Activation::kRelu6;
  return image ? KernelOfWidth<true>(columns, mixed)
               : KernelOfWidth<false>(columns, mixed);
}

}  // namespace graphlease::kernels
