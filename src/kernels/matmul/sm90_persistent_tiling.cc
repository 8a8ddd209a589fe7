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

GroupTile GroupTileOf(const WarpgroupTiling& tiling) {
  const int groups = tiling.schedule == Schedule::kCooperative ? 2 : 1;
  return {tiling.rows / groups, tiling.columns};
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
  if (DivideRoundingUp(problem.m, kLeast) * DivideRoundingUp(problem.n, kLeast) >
      std::numeric_limits<int32_t>::max() / 2)
    return {};
  const int most_blocks =
      std::min({2, device.max_cluster_blocks, device.multiprocessors});
  std::vector<WarpgroupTiling> tilings;
  for (const GroupTile& tile : kGroupTiles) {
    if (!tile.Takes(EndingOf(problem))) continue;
    for (const int groups : {1, 2}) {
      const int rows = groups * tile.rows;
      for (int blocks = 1; blocks <= most_blocks; ++blocks) {
        // Half of the rows would do.
        if (rows * blocks > kLeast && rows * blocks >= 2 * problem.m) continue;
        tilings.push_back({.rows = rows,
                           .columns = tile.columns,
                           .k_blocks = 1,
                           .slots = WarpgroupTiling::kMaxSlots,
                           .schedule = groups == 1 ? Schedule::kPingPong
                                                   : Schedule::kCooperative,
                           .row_blocks = blocks});
      }
    }
  }
  return tilings;
}

double PersistentCost(const MatMulProblem& problem, const Card& device,
                      const WarpgroupTiling& tiling) {
  const double rows = tiling.rows;
  const double columns = tiling.columns;
  const auto rounds = static_cast<double>(DivideRoundingUp(
      DivideRoundingUp(problem.m, int64_t{tiling.rows} * tiling.row_blocks) *
          DivideRoundingUp(problem.n, tiling.columns),
      device.multiprocessors / tiling.row_blocks));
  const double stage =
      std::max(1.9e-5 * rows * (columns + 8),
               1.8e-3 * (rows + columns / tiling.row_blocks)) +
      1e-4 * (rows + columns / tiling.row_blocks);
  const double loop =
      stage * DivideRoundingUp(problem.k, WarpgroupTiling::kStageDepth);
  const double ending =
      0.3 + (problem.activation > Activation::kRelu ? 1.0e-4 : 5e-5) * rows * columns;
  if (tiling.schedule == Schedule::kCooperative)
    return 2 + rounds * (loop + 0.6 * ending);
  return 2 + loop + ending + (rounds - 1) * std::max(loop, (loop + ending) / 1.8);
}

}  // namespace graphlease::kernels
