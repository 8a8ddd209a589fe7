#include "src/kernels/matmul/sm80_tiling.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>

#include "src/kernels/launch/launch_shapes.h"

namespace graphlease::kernels {
namespace {

// Keeps every count of bytes along one axis within an int.
constexpr int64_t kMaxExtent = int64_t{1} << 28;
constexpr int64_t kMaxGridExtent = 65535;
// What the system keeps of a multiprocessor's shared memory for each block.
constexpr int kReservedSharedBytes = 1024;

// A multiprocessor has the registers for this many of the kernel's threads.
constexpr int kResidentThreads = 512;
constexpr int kMinRows = 16;
constexpr int64_t kLongRunBytes = 8192;

// Of a multiprocessor.
int64_t SharedBytes(const Card& device) {
  return static_cast<int64_t>(device.max_shared_bytes_per_block) +
         kReservedSharedBytes;
}

int64_t BlockCount(const MatMulProblem& problem, const MatMulTiling& tiling) {
  return problem.batch * DivideRoundingUp(problem.m, tiling.rows()) *
         DivideRoundingUp(problem.n, tiling.columns()) * tiling.k_blocks;
}

// Each with as many slots as lets one, two or four blocks share a
// multiprocessor.
void AddWithSlots(const MatMulProblem& problem, const Card& device,
                  MatMulTiling tiling, std::vector<MatMulTiling>& tilings) {
  const int64_t stages = StageCount(problem, tiling);
  tiling.slots = 0;
  const MatMulSharedLayout layout = SharedLayoutOf(problem, tiling);
  for (const int blocks : {4, 2, 1}) {
    const int64_t room =
        SharedBytes(device) / blocks - kReservedSharedBytes - layout.bytes;
    const auto slots = static_cast<int>(std::min<int64_t>(
        {room / layout.slot_bytes, stages, MatMulTiling::kMaxSlots}));
    if (slots == tiling.slots || slots < std::min<int64_t>(stages, 3)) continue;
    tiling.slots = slots;
    tilings.push_back(tiling);
  }
}

void AddSplitsOfK(const MatMulProblem& problem, const Card& device,
                  MatMulTiling tiling, std::vector<MatMulTiling>& tilings) {
  const int64_t k_bytes = problem.k * SizeOf(problem.type);
  for (tiling.k_blocks = 1; tiling.k_blocks <= device.max_cluster_blocks;
       tiling.k_blocks *= 2) {
    if (tiling.k_blocks > 1 &&
        (BlockCount(problem, tiling) > 2 * device.multiprocessors ||
         k_bytes < 256 * tiling.k_blocks))
      break;
    for (const int stage_bytes : {256, 512, 1024}) {
      // A block copies at least four runs at once, 16 bytes a thread.
      if (stage_bytes < tiling.k_warps * MatMulTiling::kStepBytes ||
          stage_bytes > 4 * tiling.threads())
        continue;
      tiling.stage_bytes = stage_bytes;
      AddWithSlots(problem, device, tiling, tilings);
    }
  }
}

// Roughly the microseconds that depend on the tiling. The factors are a least
// squares fit to the benchmark's sweep on an H200.
double Cost(const MatMulProblem& problem, const Card& device,
            const MatMulTiling& tiling) {
  const int64_t blocks = BlockCount(problem, tiling);
  // The blocks of the busiest multiprocessor, and how many run at once.
  const int64_t share = DivideRoundingUp(blocks, device.multiprocessors);
  const int64_t resident = std::min<int64_t>(
      {share, kResidentThreads / tiling.threads(),
       SharedBytes(device) /
           (SharedLayoutOf(problem, tiling).bytes + kReservedSharedBytes)});
  const int64_t stages = StageCount(problem, tiling);
  const int size = SizeOf(problem.type);
  const double k_bytes =
      std::min(stages * tiling.stage_bytes, problem.k * size);
  const double rows = std::min<int64_t>(problem.m, tiling.rows());
  const double loaded_bytes = (rows + tiling.columns()) * k_bytes;
  const double float_effort = problem.allow_tf32 ? 1.5 : 4;
  const double arithmetic = tiling.rows() * tiling.columns() * k_bytes *
                            (size == 2 ? 1 : float_effort);
  const double partial_sums = tiling.k_warps * rows * tiling.columns();

  double cost = share * (0.3e-6 * arithmetic + 0.3e-6 * loaded_bytes +
                         5e-5 * partial_sums) +
                0.27 * stages * DivideRoundingUp(share, resident) +
                0.12 * blocks / device.multiprocessors;
  if (tiling.k_blocks > 1) cost += 0.56;
  // Large clusters cannot fill every multiprocessor, so some wait their turn.
  if (tiling.k_blocks > 2 && blocks > 0.9 * resident * device.multiprocessors)
    cost += 1e-5 * loaded_bytes;
  return cost;
}

}  // namespace

int64_t StageCount(const MatMulProblem& problem, const MatMulTiling& tiling) {
  return DivideRoundingUp(problem.k * SizeOf(problem.type),
                          int64_t{tiling.stage_bytes} * tiling.k_blocks);
}

MatMulSharedLayout SharedLayoutOf(const MatMulProblem& problem,
                                  const MatMulTiling& tiling) {
  const int size = SizeOf(problem.type);
  const auto rows =
      static_cast<int>(std::min<int64_t>(problem.m, tiling.rows()));
  const bool interleaved = size == 4 && !problem.b_transposed;
  MatMulSharedLayout layout = {};
  layout.a_pitch = tiling.stage_bytes;
  layout.b_pitch =
      problem.b_transposed ? layout.a_pitch : tiling.columns() * size;
  layout.b_start = rows * layout.a_pitch;
  const int b_runs =
      problem.b_transposed ? tiling.columns() : tiling.stage_bytes / size;
  layout.slot_bytes = layout.b_start + b_runs * layout.b_pitch;
  layout.sums_start = tiling.slots * layout.slot_bytes;
  // The padding spreads a warp's stores over all banks.
  layout.sums_pitch = 4 * tiling.columns() + (interleaved ? 16 : 32);
  layout.sums_stride =
      static_cast<int>(DivideRoundingUp(rows, tiling.k_blocks)) *
      layout.sums_pitch;
  layout.bytes =
      layout.sums_start + tiling.k_blocks * tiling.k_warps * layout.sums_stride;
  return layout;
}

std::vector<MatMulTiling> CandidateTilings(const MatMulProblem& problem,
                                           const Card& device) {
  // Warp rows, then warps along m, n and k.
  static constexpr MatMulTiling kBlocks[] = {
      {16, 1, 1, 4}, {16, 1, 1, 8}, {16, 1, 2, 2}, {16, 1, 2, 4}, {16, 1, 4, 2},
      {16, 2, 1, 2}, {16, 2, 1, 4}, {16, 2, 2, 1}, {16, 2, 2, 2}, {16, 4, 1, 2},
      {16, 4, 2, 1}, {32, 1, 1, 4}, {32, 1, 2, 2}, {32, 1, 2, 4}, {32, 1, 4, 2},
      {32, 2, 1, 4}, {32, 2, 2, 1}, {32, 2, 2, 2}, {32, 2, 4, 1}, {32, 4, 1, 2},
      {32, 4, 2, 1}};
  std::vector<MatMulTiling> tilings;
  if (problem.batch > kMaxGridExtent ||
      std::max(problem.n, problem.k) > kMaxExtent)
    return tilings;
  for (const MatMulTiling& block : kBlocks) {
    const bool half_empty =
        (block.rows() > kMinRows && block.rows() >= 2 * problem.m) ||
        (block.column_warps > 1 && block.columns() >= 2 * problem.n);
    if (!half_empty &&
        DivideRoundingUp(problem.m, block.rows()) <= kMaxGridExtent)
      AddSplitsOfK(problem, device, block, tilings);
  }
  return tilings;
}

std::optional<MatMulTiling> ChooseTiling(const MatMulProblem& problem,
                                         const Card& device) {
  // The search takes longer than a launch, and layers repeat their products.
  const std::tuple key(problem.m, problem.n, problem.k, problem.batch,
                       problem.type, problem.allow_tf32, problem.b_transposed,
                       device.multiprocessors, device.max_cluster_blocks,
                       device.max_shared_bytes_per_block);
  using Key = std::remove_const_t<decltype(key)>;
  struct Choice {
    Key key;
    MatMulTiling tiling;
  };
  constexpr int kRemembered = 64;
  thread_local std::array<Choice, kRemembered> latest;
  thread_local int oldest = 0;
  if (const auto known = std::ranges::find(latest, key, &Choice::key);
      known != latest.end())
    return known->tiling;
  const std::vector<MatMulTiling> tilings = CandidateTilings(problem, device);
  if (tilings.empty()) return std::nullopt;
  const MatMulTiling tiling =
      std::ranges::min(tilings, {}, [&](const MatMulTiling& candidate) {
        return Cost(problem, device, candidate);
      });
  latest[oldest] = {key, tiling};
  oldest = (oldest + 1) % kRemembered;
  return tiling;
}

bool TilesBeatCublas(const MatMulProblem& problem, const Card& device) {
  const int size = SizeOf(problem.type);
  const int64_t row_tiles = DivideRoundingUp(problem.m, kMinRows);
  const double tiles = static_cast<double>(problem.batch * row_tiles) *
                       DivideRoundingUp(problem.n, MatMulTiling::kWarpColumns);
  // With few tiles, cuBLASLt splits a long k further than a cluster can.
  if (2 * tiles * device.max_cluster_blocks < device.multiprocessors &&
      problem.k * size > kLongRunBytes * device.max_cluster_blocks)
    return false;
  // A few rows cost what it takes to read b once, however large that is.
  const bool splits_floats = size == 4 && !problem.allow_tf32;
  if (problem.batch == 1 && row_tiles == 1 && !splits_floats) return true;

  // In multiply-adds for each multiprocessor.
  const double work = tiles * kMinRows * MatMulTiling::kWarpColumns *
                      std::max<int64_t>(problem.k, 128) /
                      device.multiprocessors;
  return work <=
         (size == 2 ? 0.6e6 : 1.2e6) + (problem.second_pass ? 0.5e6 : 0);
}

bool Tf32Pays(const MatMulProblem& problem) {
  // Splitting this many into two TF32 parts costs a large card under 1 µs.
  constexpr double kFewMultiplyAdds = 1 << 24;
  return static_cast<double>(problem.batch) *
             std::max<int64_t>(problem.m, kMinRows) * problem.n * problem.k >
         kFewMultiplyAdds;
}

}  // namespace graphlease::kernels
