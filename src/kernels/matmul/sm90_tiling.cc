#include "src/kernels/matmul/sm90_tiling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <tuple>

#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/tensor_maps.h"
#include "src/kernels/matmul/sm90_persistent_tiling.h"

namespace graphlease::kernels {
namespace {

constexpr int kStageBytes = WarpgroupTiling::kStageBytes;
// The kernel counts in 32 bits, and a grid's y and z in 16.
constexpr int64_t kMaxExtent = int64_t{65535} * WarpgroupTiling::kWarpRows;
// What the system keeps of a multiprocessor's shared memory for each block.
constexpr int kReservedSharedBytes = 1024;

struct Choice {
  using Key = std::tuple<MatMulProblem, int, int>;

  Key key;
  std::optional<WarpgroupTiling> tiling;
};

// Of a multiprocessor.
int SharedBytes(const Card& device) {
  return static_cast<int>(device.max_shared_bytes_per_block) +
         kReservedSharedBytes;
}

int64_t BlockCount(const MatMulProblem& problem,
                   const WarpgroupTiling& tiling) {
  return DivideRoundingUp(problem.m, tiling.rows) *
         DivideRoundingUp(problem.n, tiling.columns) * tiling.k_blocks;
}

int64_t StageCount(const MatMulProblem& problem, int k_blocks = 1) {
  return DivideRoundingUp(problem.k * SizeOf(problem.type),
                          int64_t{kStageBytes} * k_blocks);
}

// With as many slots as lets one, two or three blocks share a multiprocessor.
void AddWithSlots(const MatMulProblem& problem, const Card& device,
                  WarpgroupTiling tiling,
                  std::vector<WarpgroupTiling>& tilings) {
  const int64_t stages = StageCount(problem, tiling.k_blocks);
  const int slot_bytes = (tiling.rows + tiling.columns) * kStageBytes;
  int previous = 0;
  for (const int blocks : {3, 2, 1}) {
    const int room = SharedBytes(device) / blocks - kReservedSharedBytes;
    tiling.slots = static_cast<int>(std::min<int64_t>(
        {room / slot_bytes, stages, WarpgroupTiling::kMaxSlots}));
    while (tiling.slots > 0 && SharedLayoutOf(tiling).bytes > room)
      --tiling.slots;
    if (tiling.slots == previous || tiling.slots < std::min<int64_t>(stages, 3))
      continue;
    previous = tiling.slots;
    tilings.push_back(tiling);
  }
}

void AddSplitsOfK(const MatMulProblem& problem, const Card& device,
                  WarpgroupTiling tiling,
                  std::vector<WarpgroupTiling>& tilings) {
  for (const int k_blocks : {1, 2, 3, 4, 6, 8}) {
    if (k_blocks > device.max_cluster_blocks) break;
    tiling.k_blocks = k_blocks;
    const int64_t stages = StageCount(problem, k_blocks);
    if (k_blocks > 1 && (stages < 2 || BlockCount(problem, tiling) >
                                           1.5 * device.multiprocessors))
      break;
    if ((k_blocks - 1) * stages < StageCount(problem))
      AddWithSlots(problem, device, tiling, tilings);
  }
}

bool CanTake(const MatMulProblem& problem, const Card& device) {
  const bool is_tf32 = problem.has_fp32_result && problem.allow_tf32 &&
                       problem.b_transposed && !problem.is_extended;
  return HasWarpgroups(device) && (SizeOf(problem.type) == 2 || is_tf32) &&
         problem.batch == 1 && problem.n % 8 == 0 &&
         std::max({problem.m, problem.n, problem.k}) <= kMaxExtent;
}

void AddOneTileTilings(const MatMulProblem& problem, const Card& device,
                       std::vector<WarpgroupTiling>& tilings) {
  constexpr int kWarpRows = WarpgroupTiling::kWarpRows;
  for (int rows = kWarpRows; rows <= WarpgroupTiling::kMaxRows;
       rows += kWarpRows) {
    // Fewer rows might do with as many tiles.
    if ((rows - kWarpRows) * DivideRoundingUp(problem.m, rows) >= problem.m)
      continue;
    for (const int columns : WarpgroupTiling::kWidths) {
      AddSplitsOfK(problem, device, {.rows = rows, .columns = columns},
                   tilings);
      if (columns >= problem.n) break;
    }
  }
}

// Roughly the microseconds that the product adds to a chain of kernels, less
// what no tiling changes. The factors are a fit to the benchmark's sweep on an
// H200.
double OneTileCost(const MatMulProblem& problem, const Card& device,
                   const WarpgroupTiling& tiling) {
  const double rows = tiling.rows;
  const double columns = tiling.columns;
  const int groups = tiling.warps() / 4;
  const auto blocks = static_cast<double>(BlockCount(problem, tiling));
  const auto stages = static_cast<double>(StageCount(problem, tiling.k_blocks));
  const double fill = blocks / device.multiprocessors;
  // The blocks of the busiest multiprocessor. Large clusters cannot use all.
  const double share = std::ceil(tiling.k_blocks > 2 ? 1.1 * fill : fill);
  const int room_for =
      std::min(SharedBytes(device) /
                   (SharedLayoutOf(tiling).bytes + kReservedSharedBytes),
               (columns <= 128 ? 4 : 3) - groups);
  const double waves = std::ceil(share / room_for);
  // Blocks that start early crowd together where there is room.
  const double work = share + (room_for > share ? 1.8 * fill / share : 0);

  // A copy is paid for by the run, and the first slots of b are filled early.
  const double b_runs =
      problem.b_transposed
          ? columns
          : columns * WarpgroupTiling::kStageDepth / tiling.panel_columns();
  const double late_b = (columns + 2.9 * (b_runs - columns)) *
                        (1 - 0.72 * tiling.slots / (stages * waves));
  const double stage =
      std::max({0.063 * waves, 4.8e-4 * work * (rows + late_b),
                4.9e-4 * work * groups * std::max(2 * columns, 64 + columns)});
  const double traffic = 1.47e-3 * fill * (rows + columns);
  const double wave = 1.2 + 0.074 * (stages / tiling.slots - 1);

  const bool straddles_lines = !std::has_single_bit<unsigned>(tiling.columns) &&
                               tiling.columns % 64 != 0;
  const double ending = ((straddles_lines ? 1.46e-4 : 8.6e-5) * rows + 5e-3) *
                        columns * share / tiling.k_blocks;
  const double exchange =
      tiling.k_blocks > 1
          ? 0.61 + 0.017 * tiling.k_blocks + 2.7e-4 * share * rows * columns
          : 0;
  // The next kernel cannot start beside a block that fills its multiprocessor.
  const double delay = room_for == 1 ? 0.21 : 0;
  return stages * (stage + traffic) + waves * wave + ending + exchange + delay;
}

// Whether its throughput matters more than its latency.
bool IsLarge(const MatMulProblem& problem, const Card& device) {
  constexpr double kMultiplyAddsPerMultiprocessor = 40e6;
  return static_cast<double>(problem.m) * problem.n * problem.k *
             SizeOf(problem.type) / 2 >
         kMultiplyAddsPerMultiprocessor * device.multiprocessors;
}

// While one wave of blocks covers the output, there is no epilogue to hide.
bool IsOneWave(const MatMulProblem& problem, const Card& device) {
  // A block is slow to add a residual to a large tile.
  const int64_t columns = problem.has_residual ? 160 : 192;
  return problem.m * problem.n <=
         WarpgroupTiling::kMaxRows * columns * device.multiprocessors;
}

// Roughly the microseconds that the product takes.
double Cost(const MatMulProblem& problem, const Card& device,
            const WarpgroupTiling& tiling) {
  constexpr double kAnyOneTile = 1;
  return tiling.is_persistent
             ? PersistentCost(problem, device, tiling)
             : kAnyOneTile + OneTileCost(problem, device, tiling);
}

// Those of the kernel, or both kernels, that may be the faster.
std::vector<WarpgroupTiling> LikelyTilings(const MatMulProblem& problem,
                                           const Card& device) {
  const bool is_one_wave = IsOneWave(problem, device);
  std::vector<WarpgroupTiling> tilings;
  if (problem.is_extended || !is_one_wave || IsLarge(problem, device))
    tilings = PersistentTilings(problem, device);
  if (!problem.is_extended && (is_one_wave || tilings.empty()))
    AddOneTileTilings(problem, device, tilings);
  return tilings;
}

std::optional<WarpgroupTiling> Search(const MatMulProblem& problem,
                                      const Card& device) {
  const std::vector<WarpgroupTiling> tilings = LikelyTilings(problem, device);
  if (tilings.empty()) return std::nullopt;
  return std::ranges::min(tilings, {}, [&](const WarpgroupTiling& tiling) {
    return Cost(problem, device, tiling);
  });
}

// The same for cuBLASLt, with the elementwise kernel that it may need.
double CublasCost(const MatMulProblem& problem, const Card& device) {
  const auto outputs = static_cast<double>(problem.m * problem.n);
  const auto inputs = static_cast<double>((problem.m + problem.n) * problem.k);
  double cost = 4 + (std::max(3.3e-7 * outputs * problem.k, 6.5e-5 * inputs) +
                     (problem.has_residual ? 1.5e-4 : 1.1e-4) * outputs) /
                        device.multiprocessors;
  if (problem.second_pass || problem.is_extended)
    cost += 4 + 1.4e-4 * outputs / device.multiprocessors;
  return cost;
}

}  // namespace

WarpgroupSharedLayout SharedLayoutOf(const WarpgroupTiling& tiling) {
  WarpgroupSharedLayout layout = {};
  layout.b_start = tiling.slots * tiling.rows * kStageBytes;
  // A warpgroup reads all its rows, even past the last slot's.
  const int overrun = tiling.warps() * WarpgroupTiling::kWarpRows - tiling.rows;
  const int slots_end =
      layout.b_start +
      std::max(tiling.slots * tiling.columns, overrun) * kStageBytes;
  layout.sums_start = tiling.k_blocks > 1 ? slots_end : 0;
  layout.row_pairs =
      static_cast<int>(DivideRoundingUp(tiling.rows / 2, tiling.k_blocks));
  // The padding spreads a warp's loads over all banks.
  layout.sums_pitch =
      layout.row_pairs * WarpgroupSharedLayout::kPieceBytes + 16;
  const int sums_bytes =
      tiling.k_blocks * tiling.columns / 8 * layout.sums_pitch;
  layout.bias_start = std::max(slots_end, layout.sums_start + sums_bytes);
  layout.barriers_start = layout.bias_start + 2 * tiling.columns;
  layout.bytes =
      layout.barriers_start + 8 * (2 * WarpgroupTiling::kMaxSlots + 2);
  return layout;
}

const char* VariantOf(const WarpgroupTiling& tiling) {
  if (tiling.is_persistent) return "persistent";
  return tiling.k_blocks > 1 ? "split-K" : "";
}

std::vector<WarpgroupTiling> CandidateWarpgroupTilings(
    const MatMulProblem& problem, const Card& device) {
  if (!CanTake(problem, device)) return {};
  std::vector<WarpgroupTiling> tilings = LikelyTilings(problem, device);
  std::ranges::stable_sort(tilings, {}, [&](const WarpgroupTiling& tiling) {
    return Cost(problem, device, tiling);
  });
  return tilings;
}

std::optional<WarpgroupTiling> ChooseWarpgroupTiling(
    const MatMulProblem& problem, const Card& device) {
  if (!CanTake(problem, device)) return std::nullopt;
  // The search takes longer than a launch, and layers repeat their products.
  constexpr int kRemembered = 32;
  thread_local std::array<Choice, kRemembered> latest;
  thread_local int oldest = 0;
  const Choice::Key key = {problem, device.multiprocessors,
                           device.max_cluster_blocks};
  if (const auto known = std::ranges::find(latest, key, &Choice::key);
      known != latest.end())
    return known->tiling;
  const std::optional<WarpgroupTiling> tiling = Search(problem, device);
  latest[oldest] = {key, tiling};
  oldest = (oldest + 1) % kRemembered;
  return tiling;
}

bool WarpgroupsBeatCublas(const MatMulProblem& problem, const Card& device,
                          const WarpgroupTiling& tiling) {
  if (!problem.is_extended && !IsLarge(problem, device) &&
      (tiling.is_persistent || IsOneWave(problem, device)))
    return true;
  if (tiling.is_persistent)
    return Cost(problem, device, tiling) < CublasCost(problem, device);
  // With sums this short, cuBLASLt gains less than a second pass costs.
  constexpr int64_t kShortRowBytes = 4096;
  return problem.second_pass &&
         problem.k * SizeOf(problem.type) <= kShortRowBytes;
}

}  // namespace graphlease::kernels
