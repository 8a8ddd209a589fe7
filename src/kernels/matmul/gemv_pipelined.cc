#include "src/kernels/matmul/gemv_pipelined.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/tune.h"
#include "src/tensor/steps/gemv_limits.h"

namespace graphlease::kernels {
namespace {

using Params = PipelinedGemvParams;

int Parts(int whole, int part) {
  return static_cast<int>(DivideRoundingUp(whole, part));
}

bool IsPacked(const Params& params) { return params.product.packing.bits != 0; }

// Sets all that lies before the stages, for groups of this many rows.
void LayOutRows(int group_rows, Params& params) {
  const int kMaxPanelBytes = Tune("D_PANEL", 64) << 10;
  RowProductParams& product = params.product;
  const int slice_bytes = 2 * Params::SliceLength(IsPacked(params));
  const int most_slices = product.normalizes
                              ? params.slices
                              : kMaxPanelBytes / (group_rows * slice_bytes);
  const auto bytes_of = [&](const RowProductParams::Operand& vector) {
    return vector.present ? product.k * static_cast<int>(SizeOf(vector.type))
                          : 0;
  };
  params.group_rows = group_rows;
  params.row_shift = std::countr_zero(Params::kWarps * kWarpSize /
                                      std::bit_ceil<unsigned>(group_rows));
  params.panel_slices = Parts(params.slices, Parts(params.slices, most_slices));
  const int turns = group_rows == 1 ? 1 : 2 * Parts(group_rows, 8);
  product.scale_start = Params::kNormSumsBytes + turns * Params::kRowSumsBytes;
  product.shift_start = product.scale_start + bytes_of(product.scale);
  product.rows_start = product.shift_start + bytes_of(product.shift);
  // Rows that are read together lie in different banks.
  product.rows_pitch = params.panel_slices * slice_bytes + kChunkBytes;
  params.stages_start =
      Params::kLineBytes *
      Parts(product.rows_start + group_rows * product.rows_pitch,
            Params::kLineBytes);
}

int StagesIn(int bytes, const Params& params) {
  return (bytes - params.stages_start) / (Params::kWarps * params.stage_bytes);
}

// How many slices the busiest warp of a block with this many tiles takes, each
// round counting `extra` more.
int64_t SlicesOfWarp(const Params& params, int team, int tiles, int extra = 0) {
  return int64_t{Parts(tiles, Params::kWarps / team)} *
         (Parts(params.slices, team) + extra);
}

int BestTeam(const Params& params, int tiles) {
  // Each round would stage the rows again.
  const int extra = params.panel_slices < params.slices ? params.slices : 1;
  int best = 1;
  for (int team = 2; team <= Params::kWarps; team *= 2) {
    if (SlicesOfWarp(params, team, tiles, extra) <
        SlicesOfWarp(params, best, tiles, extra))
      best = team;
  }
  return std::max(best, Tune("D_TEAM", 1));
}

}  // namespace

PipelinedGemv PlanPipelinedGemv(const RowProductParams& product,
                                const Card& card) {
  Params params = {.product = product};
  const bool packed = IsPacked(params);
  params.row_major = !packed && product.b.row_stride != 2;
  params.pitch = static_cast<int>(params.row_major ? product.b.row_stride
                                                   : product.b_column_stride);
  params.tile_step = product.gated ? 8 : 16;
  params.starts[0] = product.pair_starts[0];
  params.starts[1] = product.gated ? product.pair_starts[1] : 8;
  params.tiles = Parts(product.pairs, 8);
  params.slices = Parts(product.k, Params::SliceLength(packed));
  params.stage_bytes = Params::kSliceBytes;
  if (packed) params.stage_bytes += Params::kLaneWordsBytes;
  if (product.packing.zeros == PackingParams::Zeros::kPacked)
    params.stage_bytes += Params::kLaneWordsBytes;

  const auto all_bytes = static_cast<int>(card.max_shared_bytes_per_block);
  int groups = Parts(product.m, kGemvGroupRows);
  LayOutRows(Parts(product.m, groups), params);
  while (params.group_rows > 1 && StagesIn(all_bytes, params) < 2)
    LayOutRows(Parts(product.m, ++groups), params);
  groups = Parts(product.m, params.group_rows);

  const int blocks =
      std::clamp(card.multiprocessors * Tune("D_BLOCKS", 1) / groups, 1, params.tiles);
  const int block_tiles = Parts(params.tiles, blocks);
  const int team = BestTeam(params, block_tiles);
  params.team_shift = std::countr_zero<unsigned>(team);
  const auto wanted = static_cast<int>(std::min<int64_t>(
      SlicesOfWarp(params, team, block_tiles), Params::kMaxStages));
  // The other half of a multiprocessor's shared memory lets the next kernel
  // fill its stages meanwhile.
  const int kLeastStages = Tune("D_LEAST", 2);
  const int in_half = StagesIn(all_bytes / 2 - 512, params);
  params.stages = std::min({
      wanted, Tune("D_STAGES", 8), in_half >= std::min(wanted, kLeastStages)
                  ? in_half
                  : StagesIn(all_bytes, params)});
  params.prefetched_slices = Tune("D_AHEAD", 4);
  params.early = Tune("D_EARLY", 0);
  return {PipelinedGemvKernelFor(product.b.type, packed, params.group_rows),
          {.grid = dim3(blocks, groups),
           .block = dim3(Params::kWarps * kWarpSize),
           .shared_bytes = static_cast<size_t>(
               params.stages_start +
               Params::kWarps * params.stages * params.stage_bytes),
           .waits_on_predecessor = true},
          params};
}

}  // namespace graphlease::kernels
