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

int WarpsOf(const Params& params) {
  return params.group_rows > kMaxProductRows ? 16 : Tune("D_WARPS", 8);
}

// Sets all that lies before the stages, for groups of this many rows.
void LayOutRows(int group_rows, const Card& card, Params& params) {
  const int kMaxPanelBytes = std::min<int>(card.max_shared_bytes_per_block / 2, (group_rows > 8 ? Tune("D_PANEL", 73) : Tune("D_PANEL8", 37)) << 10) + Tune("D_MORE", 0) * 1024;
  RowProductParams& product = params.product;
  const int slice_bytes = Params::RowBytesOfSlice(IsPacked(params));
  const int most_slices = product.normalizes
                              ? params.slices
                              : kMaxPanelBytes / (group_rows * slice_bytes);
  const auto bytes_of = [&](const RowProductParams::Operand& vector) {
    return vector.present ? product.k * static_cast<int>(SizeOf(vector.type))
                          : 0;
  };
  params.group_rows = group_rows;
  params.row_shift = std::countr_zero(WarpsOf(params) * kWarpSize /
                                      std::bit_ceil<unsigned>(group_rows));
  params.panel_slices = Parts(params.slices, Parts(params.slices, most_slices));
  const int turns = group_rows == 1 ? 1 : 2 * Parts(group_rows, 8);
  product.scale_start = Params::kNormSumsBytes + turns * WarpsOf(params) * kWarpSize * int{sizeof(float2)};
  product.shift_start = product.scale_start + bytes_of(product.scale);
  product.rows_start = product.shift_start + bytes_of(product.shift);
  // Rows that are read together lie in different banks.
  product.rows_pitch = params.panel_slices * slice_bytes;
  product.rows_pitch += IsPacked(params) ? (product.rows_pitch + 64) % 128 : kChunkBytes;
  params.stages_start =
      Params::kLineBytes *
      Parts(product.rows_start + group_rows * product.rows_pitch,
            Params::kLineBytes);
}

int StagesIn(int bytes, const Params& params) {
  return (bytes - params.stages_start) / (WarpsOf(params) * params.stage_bytes);
}

// How many slices the busiest warp of a block with this many tiles takes, each
// round counting `extra` more.
int64_t SlicesOfWarp(const Params& params, int team, int tiles, int extra = 0) {
  return int64_t{Parts(tiles, WarpsOf(params) / team)} *
         (Parts(params.slices, team) + extra);
}

int BestTeam(const Params& params, int tiles) {
  // Each round would stage the rows again.
  const int extra = params.panel_slices < params.slices ? params.slices : 1;
  int best = 1;
  for (int team = 2; team <= WarpsOf(params); team *= 2) {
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
  LayOutRows(Parts(product.m, groups), card, params);
  while (params.group_rows > 1 && StagesIn(all_bytes, params) < 2)
    LayOutRows(Parts(product.m, ++groups), card, params);
  groups = Parts(product.m, params.group_rows);

  const int blocks =
      std::clamp(card.multiprocessors * Tune("D_BLOCKS", 1) / groups, 1, params.tiles);
  const int block_tiles = Parts(params.tiles, blocks);
  const int team = BestTeam(params, block_tiles);
  params.team_shift = std::countr_zero<unsigned>(team);
  params.slice_step = team * (params.row_major ? int64_t{Params::SliceLength(false)} * params.pitch : Params::kLineBytes);
  const auto wanted = static_cast<int>(std::min<int64_t>(
      SlicesOfWarp(params, team, block_tiles), Params::kMaxStages));
  const int big = Tune("D_BIG", 116) << 10;
  const bool expands = product.columns > product.k;
  const int share = expands ? big : all_bytes - 1024 - big;
  const int kLeastStages = Tune("D_LEAST", 3);
  const int in_half = StagesIn(share, params);
  const bool shares = params.group_rows <= 8 && in_half >= std::min(wanted, WarpsOf(params) == 16 && kLeastStages == 3 ? 2 : kLeastStages) && kLeastStages < 9;
  params.stages = std::min({
      wanted, Tune("D_STAGES", 8), shares ? in_half : StagesIn(all_bytes, params)});
  int least_bytes = shares && !expands ? Tune("D_PAD", 0) << 10 : all_bytes / 2 + 1024;
  if (Tune("D_BLOCKS", 1) > 1) least_bytes = 0;
  params.prefetched_slices = Tune("D_AHEAD", 0);
  params.early = Tune("D_EARLY", 1);
  return {PipelinedGemvKernelFor(product.b.type, packed, params.group_rows, WarpsOf(params)),
          {.grid = dim3(blocks, groups),
           .block = dim3(WarpsOf(params) * kWarpSize),
           .shared_bytes = static_cast<size_t>(std::max(least_bytes,
               params.stages_start +
               WarpsOf(params) * params.stages * params.stage_bytes)),
           .waits_on_predecessor = true},
          params};
}

}  // namespace graphlease::kernels
