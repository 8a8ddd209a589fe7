// A few threads stream the stages of all the block's tiles through a ring of
// slots in shared memory. Two or three warpgroups take the tiles in turn, so
// that one has the tensor cores while the others run their epilogues.

#include "src/kernels/matmul/sm90_persistent_kernel.h"

#include <iterator>

#include "src/kernels/device/bulk_copy.cuh"
#include "src/kernels/device/cluster.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/device/warpgroup.cuh"
#include "src/kernels/matmul/sm90_im2col.cuh"
#include "src/kernels/matmul/sm90_persistent_epilogue.cuh"

namespace graphlease::kernels {
namespace {

using Params = PersistentMatMulParams;
constexpr int kStageDepth = WarpgroupTiling::kStageDepth;
constexpr int kStageBytes = WarpgroupTiling::kStageBytes;
constexpr int kGroupRows = WarpgroupTiling::kGroupRows;
constexpr int kMaxSlots = WarpgroupTiling::kMaxSlots;
constexpr int kGroupWarps = 4;
constexpr int kMaxGroups = 3;
constexpr int kLoadersOfB = kGroupWarps - 1;

__device__ bool IsPaired(const Params& params) {
  return params.tiling.row_blocks > 1;
}
__device__ int RankOf(const Params& params) {
  return IsPaired(params) ? blockIdx.x % 2 : 0;
}

// As StartBoxCopy(), into the same place of both blocks of the cluster.
__device__ void StartMulticast(uint32_t to, const CUtensorMap& map, int element,
                               int run, Barrier barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::"
      "bytes.multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(to),
      "l"(&map), "r"(element), "r"(run), "r"(barrier.address), "h"(uint16_t{3})
      : "memory");
}

// The barrier's address is one in the cluster.
__device__ void ArriveIf(bool wanted, Barrier barrier) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %1, 0;\n"
      "  @p mbarrier.arrive.shared::cluster.b64 _, [%0]; }" ::"r"(
          barrier.address),
      "r"(static_cast<uint32_t>(wanted))
      : "memory");
}

// A walk through the slots.
class Ring {
 public:
  __device__ Ring(const Params& params, uint32_t shared)
      : params_(params), shared_(shared) {}

  // One of each for each slot.
  __device__ Barrier filled() const {
    return {shared_ + params_.barriers_start};
  }
  __device__ Barrier emptied() const { return filled()[kMaxSlots]; }
  // One for each warpgroup: the one before it is through with its main loop.
  __device__ Barrier turns() const { return emptied()[kMaxSlots]; }

  __device__ int slot() const { return slot_; }
  __device__ int parity() const { return parity_; }
  __device__ uint32_t a() const { return shared_ + slot_ * params_.slot_bytes; }
  __device__ uint32_t b() const {
    return a() + params_.tiling.rows * kStageBytes;
  }

  __device__ void Advance() {
    if (++slot_ < params_.tiling.slots) return;
    slot_ = 0;
    parity_ ^= 1;
  }

  __device__ void SkipTile() {
    slot_ += params_.slots_past_laps;
    parity_ ^= params_.laps % 2;
    if (slot_ < params_.tiling.slots) return;
    slot_ -= params_.tiling.slots;
    parity_ ^= 1;
  }

 private:
  const Params& params_;
  const uint32_t shared_;
  int slot_ = 0;
  int parity_ = 0;
};

// The clusters take the steps in turn. Those go down a band of rows before they
// go right, so that the tiles at work share much of a and b in the L2 cache.
template <int kOutputColumns>
class Tiles {
 public:
  __device__ explicit Tiles(const Params& params)
      : params_(params), step_(blockIdx.x >> IsPaired(params)) {}

  __device__ bool done() const {
    return step_ >= params_.row_steps * params_.column_steps;
  }
  __device__ void Advance() { step_ += gridDim.x >> IsPaired(params_); }

  // The tile's first column and row of the output.
  __device__ int2 Corner() const {
    uint32_t band = step_;
    uint32_t column_step = params_.band_steps.TakeRemainder(band);
    const uint32_t top = band * params_.band_height.value();
    const Divisor& height =
        top + params_.band_height.value() <= params_.row_steps
            ? params_.band_height
            : params_.last_band_height;
    const int row_step = top + height.TakeRemainder(column_step);
    return {static_cast<int>(column_step * kOutputColumns),
            (row_step * params_.tiling.row_blocks + RankOf(params_)) *
                params_.tiling.rows};
  }

 private:
  const Params& params_;
  int step_;
};

__device__ void Prepare(const Params& params, const Ring& ring) {
  PrefetchMap(params.b);
  PrefetchMap(params.a);
  const int readers = kGroupWarps * params.tiling.row_blocks;
#pragma unroll
  for (int slot = 0; slot < kMaxSlots; ++slot) {
    ring.filled()[slot].Initialize(1);
    ring.emptied()[slot].Initialize(readers);
  }
#pragma unroll
  for (int group = 0; group < kMaxGroups; ++group)
    ring.turns()[group].Initialize(kGroupWarps);
  PublishBarriers();
}

// Starting a copy takes a thread long, so a stage's copies of b are spread over
// three warps. In a pair, each block starts half of them, or of each, for both.
template <int kOutputColumns>
__device__ void LoadB(const Params& params, Ring ring, int loader) {
  struct Copy {
    bool exists;
    uint32_t offset;
    int column;
    int k;
  };
  const auto copy_of = [&](int index) -> Copy {
    const int rank = RankOf(params);
    const bool across = params.b_transposed;
    const int in_tile = (index + (across ? rank : 0)) * params.b_box_columns;
    const int k = across ? 0 : rank * kStageDepth / 2;
    return {index < params.b_copies,
            static_cast<uint32_t>((params.tiling.rows + in_tile) * kStageBytes +
                                  2 * k * params.b_box_columns),
            in_tile < kOutputColumns
                ? params.half_starts[0] + in_tile
                : params.half_starts[1] + in_tile - kOutputColumns,
            k};
  };
  const Copy copies[] = {copy_of(loader), copy_of(loader + kLoadersOfB)};
  if (!copies[0].exists) return;
  // A constant b fills the ring while the kernel before this one still runs.
  if (!params.b_is_constant) AwaitEarlierWork();
#pragma unroll 1
  for (Tiles<kOutputColumns> tiles(params); !tiles.done(); tiles.Advance()) {
    const int first_column = tiles.Corner().x;
#pragma unroll 1
    for (int stage = 0; stage < params.stages; ++stage, ring.Advance()) {
      ring.emptied()[ring.slot()].Await(ring.parity() ^ 1);
#pragma unroll
      for (const Copy& copy : copies) {
        if (!copy.exists) break;
        const int column = first_column + copy.column;
        const int k = stage * kStageDepth + copy.k;
        const int element = params.b_transposed ? k : column;
        const int run = params.b_transposed ? column : k;
        const uint32_t to = ring.a() + copy.offset;
        const Barrier filled = ring.filled()[ring.slot()];
        if (IsPaired(params)) {
          StartMulticast(to, params.b, element, run, filled);
        } else {
          StartBoxCopy(to, params.b, element, run, filled);
        }
      }
    }
  }
}

// It also announces the bytes of b, which may be in before it does.
template <int kOutputColumns>
__device__ void LoadA(const Params& params, Ring ring) {
  const bool gathers = params.windows.images > 0;
  bool is_first = true;
  WindowBoxes windows;
#pragma unroll 1
  for (Tiles<kOutputColumns> tiles(params); !tiles.done(); tiles.Advance()) {
    const int row = tiles.Corner().y;
    if (gathers) windows.Seek(params.windows, row, 0);
    if (is_first) AwaitPredecessorFirst();
    is_first = false;
#pragma unroll 1
    for (int stage = 0; stage < params.stages; ++stage, ring.Advance()) {
      const Barrier filled = ring.filled()[ring.slot()];
      ring.emptied()[ring.slot()].Await(ring.parity() ^ 1);
      if (gathers) {
        windows.StartNext(params.windows, ring.a(), params.a, filled);
      } else {
        StartBoxCopy(ring.a(), params.a, stage * kStageDepth, row, filled);
      }
      filled.ArriveAndExpect(params.slot_bytes);
    }
  }
  const int first = params.upcoming_share * blockIdx.x;
  if (first < params.upcoming_bytes) {
    PrefetchBytes(params.upcoming + first,
                  min(params.upcoming_share, params.upcoming_bytes - first));
  }
  // The block must outlive its partner's last arrivals.
#pragma unroll 1
  for (int i = 0; IsPaired(params) && i < params.tiling.slots; ++i) {
    ring.emptied()[ring.slot()].Await(ring.parity() ^ 1);
    ring.Advance();
  }
}

template <DataType kType, bool kTransposedB, int kBlocks, int kCount>
__device__ void MultiplyAs(const Params& params, Ring& ring, Barrier next_turn,
                           float (&sums)[kBlocks][kCount]) {
  constexpr int kStepDepth = 16;
  const int b_run = kTransposedB ? kStageBytes : 2 * params.b_box_columns;
  const int b_step = kStepDepth * (kTransposedB ? 2 : b_run);
  const uint64_t any_a = DescribeOperand(0, kStageBytes);
  const uint64_t any_b = DescribeOperand(0, b_run, kStageDepth * b_run);
  // A lane for each block that fills the slots.
  const int lane = threadIdx.x % kWarpSize;
  const bool hands_back = lane < params.tiling.row_blocks;
  const Barrier emptied = {
      InBlock(ring.emptied().address, hands_back ? lane : 0)};
  // In a cluster, the upper bits of an address name the block.
  const auto operand = [](uint64_t any, uint32_t address) {
    return Advanced(any, address & 0x3ffff);
  };
  uint64_t next_a = operand(any_a, ring.a());
  uint64_t next_b = operand(any_b, ring.b());
  bool is_ready = false;
  int used = 0;
  int stage = 0;
#pragma unroll 1
  do {
    const uint64_t a = next_a;
    const uint64_t b = next_b;
    const int slot = ring.slot();
    if (!is_ready) ring.filled()[slot].Await(ring.parity());
    OpenProductGroup();
#pragma unroll
    for (int step = 0; step < kStageDepth / kStepDepth; ++step) {
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        StartProduct<kType, kTransposedB>(
            Advanced(a,
                     block * kGroupRows * kStageBytes + 2 * kStepDepth * step),
            Advanced(b, step * b_step), step > 0 || stage > 0, sums[block]);
      }
      // The tensor cores queue little, so the next stage is prepared while
      // they still have work.
      if (step == 0) {
        ring.Advance();
        next_a = operand(any_a, ring.a());
        next_b = operand(any_b, ring.b());
      } else if (step == 2) {
        is_ready = ring.filled()[ring.slot()].HasEnded(ring.parity());
      }
    }
    CloseProductGroup();
    FinishProductGroups<1>();
    ArriveIf(hands_back && stage > 0, emptied[used]);
    used = slot;
  } while (++stage < params.stages);
  if (lane == 0) next_turn.Arrive();
  FinishProductGroups<0>();
  ArriveIf(hands_back, emptied[used]);
#pragma unroll
  for (auto& block : sums) Pin(block);
}

template <int kBlocks, int kCount>
__device__ void Multiply(const Params& params, Ring& ring, Barrier next_turn,
                         float (&sums)[kBlocks][kCount]) {
  constexpr DataType kHalf = DataType::kFloat16;
  constexpr DataType kBrain = DataType::kBFloat16;
  if (params.type == kHalf && params.b_transposed) {
    MultiplyAs<kHalf, true>(params, ring, next_turn, sums);
  } else if (params.type == kHalf) {
    MultiplyAs<kHalf, false>(params, ring, next_turn, sums);
  } else if (params.b_transposed) {
    MultiplyAs<kBrain, true>(params, ring, next_turn, sums);
  } else {
    MultiplyAs<kBrain, false>(params, ring, next_turn, sums);
  }
}

template <int kRows, int kColumns, Ending kEnding>
__global__ void __launch_bounds__(PersistentTile{kRows, kColumns}.threads(), 1)
    MultiplyPersistently(const std::byte* bias, const std::byte* scale,
                         const std::byte* residual, std::byte* output,
                         const __grid_constant__ Params params) {
  constexpr int kBlocks = kRows / kGroupRows;
  constexpr int kOutputColumns =
      kEnding == Ending::kGated ? kColumns / 2 : kColumns;
  constexpr int kGroups = PersistentTile{kRows, kColumns}.groups();
  constexpr int kWarps = kGroups * kGroupWarps;
  // The warpgroup that loads then leaves its registers to the others.
  constexpr bool kHasManySums = kGroups == 2;
  extern __shared__ __align__(1024) std::byte panels[];
  // A shuffle shows the compiler that the warp agrees on a value, and keeps it
  // from reading a slow special register again at each use.
  Ring ring(params, __shfl_sync(kAllLanes, SharedAddress(panels), 0));
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0);
  if (warp == kWarps && IsElected()) Prepare(params, ring);
  __syncthreads();
  if (IsPaired(params)) AwaitClusterStart();

  if (warp >= kWarps) {
    if (kHasManySums) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (!IsElected()) return;
    if (warp == kWarps) return LoadA<kOutputColumns>(params, ring);
    LoadB<kOutputColumns>(params, ring, warp - kWarps - 1);
  } else {
    if (kHasManySums) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    const int group = warp / kGroupWarps;
    Tiles<kOutputColumns> tiles(params);
    const auto leave_to_others = [&](int count) {
      for (int i = 0; i < count; ++i) {
        tiles.Advance();
        ring.SkipTile();
      }
    };
    leave_to_others(group);
    // The first warpgroup's first turn has come from the start.
    int turn_parity = group == 0 ? 1 : 0;
    AwaitPredecessorFirst();
#pragma unroll 1
    for (; !tiles.done(); tiles.Advance(), turn_parity ^= 1) {
      const auto [column, row] = tiles.Corner();
      const PersistentEpilogue<kBlocks, kColumns, kEnding> epilogue(
          params, {bias, scale, residual, output}, panels, warp,
          row + warp % kGroupWarps * WarpgroupTiling::kWarpRows, column);
      epilogue.StartLoads();
      ring.turns()[group].Await(turn_parity);
      float sums[kBlocks][kColumns / 2];
      Multiply(params, ring, ring.turns()[(group + 1) % kGroups], sums);
      epilogue.Finish(sums);
      leave_to_others(kGroups - 1);
    }
  }
}

template <Ending kEnding, size_t kIndex = 0>
PersistentMatMulKernel KernelOfTile(PersistentTile tile) {
  if constexpr (kIndex == std::size(kPersistentTiles)) {
    return nullptr;
  } else {
    constexpr PersistentTile kTile = kPersistentTiles[kIndex];
    if constexpr (kTile.Takes(kEnding)) {
      if (tile.rows == kTile.rows && tile.columns == kTile.columns)
        return MultiplyPersistently<kTile.rows, kTile.columns, kEnding>;
    }
    return KernelOfTile<kEnding, kIndex + 1>(tile);
  }
}

}  // namespace

PersistentMatMulKernel PersistentMatMulKernelFor(PersistentTile tile,
                                                 Ending ending) {
  if (ending == Ending::kGated) return KernelOfTile<Ending::kGated>(tile);
  return ending == Ending::kFp32 ? KernelOfTile<Ending::kFp32>(tile)
                                 : KernelOfTile<Ending::kSixteenBits>(tile);
}

}  // namespace graphlease::kernels
