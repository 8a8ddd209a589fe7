#include "src/kernels/matmul/gemv_int4.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/tensor/step_limits.h"

namespace graphlease::kernels {
namespace {

using Params = Int4ProductParams;

// Sets the rows of a group too, and returns the size.
int LayOutSharedMemory(Params& params) {
  // Every supported card has this much for a block, and an H100 for two.
  constexpr int kMaxBytes = 96 << 10;
  RowProductParams& product = params.product;
  const int vector = product.normalizes ? product.k * int{sizeof(float)} : 0;
  product.scale_start = Params::kSumsBytes;
  product.shift_start = product.scale_start + vector;
  product.rows_start =
      product.shift_start + (product.shift.present ? vector : 0);
  // Two rows that are read together lie in different banks.
  product.rows_pitch = params.steps * Params::kStep * 2 + 4 * kChunkBytes;
  const int fitting = std::min(
      kMaxProductRows, (kMaxBytes - product.rows_start) / product.rows_pitch);
  params.group_rows = static_cast<int>(
      DivideRoundingUp(product.m, DivideRoundingUp(product.m, fitting)));
  params.row_shift = std::countr_zero(
      Params::kWarps / std::bit_ceil<unsigned>(params.group_rows));
  return product.rows_start + params.group_rows * product.rows_pitch;
}

}  // namespace

Int4Launch PlanInt4Product(const RowProductParams& product, const Card& card) {
  Params params = {
      .product = product,
      .steps = static_cast<int>(DivideRoundingUp(product.k, Params::kStep)),
      .tiles = static_cast<int>(
          DivideRoundingUp(product.pairs, RowProductParams::kTilePairs))};
  const int shared_bytes = LayOutSharedMemory(params);
  const int64_t groups = DivideRoundingUp(product.m, params.group_rows);
  // As many as run at once. Half as many would leave the next kernel room to
  // start, but they land in pairs on half of the multiprocessors.
  const int64_t most_blocks =
      std::max<int64_t>(2 * int64_t{card.multiprocessors} / groups, 1);
  const int64_t most_warps = most_blocks * Params::kWarps;
  int team = 1;
  while (team < std::min(Params::kWarps, params.steps) &&
         int64_t{params.tiles} * team * 2 <= most_warps)
    team *= 2;
  params.team_shift = std::countr_zero<unsigned>(team);
  params.warp_steps = static_cast<int>(DivideRoundingUp(params.steps, team));
  const int64_t blocks = std::min<int64_t>(most_blocks, params.tiles);
  return {params,
          {.grid = dim3(blocks, groups),
           .block = dim3(Params::kWarps * kWarpSize),
           .shared_bytes = static_cast<size_t>(shared_bytes),
           .waits_on_predecessor = true}};
}

}  // namespace graphlease::kernels
