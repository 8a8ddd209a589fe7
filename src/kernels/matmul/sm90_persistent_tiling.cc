#include "src/kernels/matmul/sm90_persistent_tiling.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "src/kernels/launch/launch_shapes.h"

namespace graphlease::kernels {

Ending EndingOf(const MatMulProblem& problem) {
  if (problem.is_gated) return Ending::kGated;
  return problem.has_fp32_result ? Ending::kFp32 : Ending::kSixteenBits;
}

std::vector<WarpgroupTiling> PersistentTilings(const MatMulProblem& problem,
                                               const Card& device) {
  constexpr int kLeast = WarpgroupTiling::kGroupRows;
  if (SizeOf(problem.type) != 2) return {};
  if (problem.has_fp32_result &&
      (problem.is_gated || problem.activation != Activation::kNone))
    return {};
  if (problem.is_gated && problem.n % 16 != 0) return {};
  // The kernel counts its tiles in an int.
  if (DivideRoundingUp(problem.m, kLeast) *
          DivideRoundingUp(problem.n, kLeast) >
      std::numeric_limits<int32_t>::max() / 2)
    return {};
  const int most_blocks =
      std::min({2, device.max_cluster_blocks, device.multiprocessors});
  std::vector<WarpgroupTiling> tilings;
  for (const PersistentTile& tile : kPersistentTiles) {
    if (!tile.Takes(EndingOf(problem))) continue;
    for (int blocks = 1; blocks <= most_blocks; ++blocks) {
      const int rows = tile.rows * blocks;
      // Half of the rows would do.
      if (rows > kLeast && rows >= 2 * problem.m) continue;
      tilings.push_back({.rows = tile.rows,
                         .columns = tile.columns,
                         .k_blocks = 1,
                         .slots = WarpgroupTiling::kMaxSlots,
                         .is_persistent = true,
                         .row_blocks = blocks});
    }
  }
  return tilings;
}

// The factors are a fit to the sweep of persistent_benchmark on an H200.
double PersistentCost(const MatMulProblem& problem, const Card& device,
                      const WarpgroupTiling& tiling) {
  const PersistentTile tile = {tiling.rows, tiling.columns};
  const bool is_paired = tiling.row_blocks > 1;
  const auto steps = static_cast<double>(
      DivideRoundingUp(problem.m, int64_t{tile.rows} * tiling.row_blocks) *
      DivideRoundingUp(problem.n, tile.columns));
  const int clusters = device.multiprocessors / tiling.row_blocks;
  const double rounds = std::ceil(steps / clusters);
  // Idle multiprocessors leave their power and bandwidth to the others.
  const double fill = steps / (rounds * clusters);
  double stage =
      1.34e-5 * (tile.rows + 25) * (tile.columns + 67) * (0.55 + 0.45 * fill);
  // Sharing b pays for large tiles, and where its rows straddle cache lines.
  if (is_paired && (tile.groups() == 2 || problem.k % 32 != 0)) stage *= 0.97;
  const double loop =
      0.2 + stage * static_cast<double>(DivideRoundingUp(
                        problem.k, WarpgroupTiling::kStageDepth));

  double element = 1.27e-4;
  if (problem.activation != Activation::kNone &&
      problem.activation != Activation::kRelu)
    element += 3.5e-5;
  if (problem.has_residual) element += 5.6e-5;
  if (problem.has_fp32_result) element += 1.1e-4;
  if (problem.is_gated) element /= 2;
  // These are finished in narrow strips.
  if (tile.rows * tile.columns > 128 * 128) element *= 1.33;
  const double ending = 0.05 + element * tile.rows * tile.columns;

  // The epilogues overlap, but also compete.
  const double overlap = tile.groups() == 2 ? 1.43 : 1.9;
  return 1.25 + (is_paired ? 0.5 : 0) + loop + ending +
         (rounds - 1) * std::max(loop, (loop + ending) / overlap);
}

}  // namespace graphlease::kernels
