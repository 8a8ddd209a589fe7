#include "src/kernels/matmul/gemv_pipelined.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/tensor/steps/gemv_limits.h"

namespace graphlease::kernels {
namespace {

using Params = PipelinedGemvParams;

int Parts(int whole, int part) {
  return static_cast<int>(DivideRoundingUp(whole, part));
}

bool IsPacked(const Params& params) { return params.product.packing.bits != 0; }

int WarpsOf(const Params& params) {
  return Params::WarpsFor(params.group_rows);
}

void DescribeWeights(Params& params) {
  const RowProductParams& product = params.product;
  const bool packed = IsPacked(params);
  const bool has_zeros = product.packing.zeros == PackingParams::Zeros::kPacked;
  params.row_major = !packed && product.b.row_stride != 2;
  params.is_plain = product.packing.block_shift == 5 && !has_zeros;
  params.pitch = static_cast<int>(params.row_major ? product.b.row_stride
                                                   : product.b_column_stride);
  params.tile_step = product.gated ? 8 : 16;
  params.starts[0] = product.pair_starts[0];
  params.starts[1] = product.gated ? product.pair_starts[1] : 8;
  params.half_ends[0] = product.gated ? product.pairs : product.columns;
  params.half_ends[1] = product.gated ? product.pairs : product.columns - 8;
  params.tiles = Parts(product.pairs, 8);
  params.slices = Parts(product.k, Params::SliceLength(packed));
  params.stage_bytes = Params::kSliceBytes;
  if (packed)
    params.stage_bytes += (has_zeros ? 2 : 1) * Params::kLaneWordsBytes;
}

// Sets all that lies before the stages, for groups of this many rows.
void LayOutRows(int group_rows, Params& params) {
  // Every block reads the rows, so more than this would cost as much as the
  // weights do.
  const int most_bytes = (group_rows > kMaxProductRows ? 73 : 37) << 10;
  RowProductParams& product = params.product;
  const int slice_bytes = Params::RowBytesOfSlice(IsPacked(params));
  const int splits =
      product.normalizes
          ? 1
          : Parts(params.slices, most_bytes / (group_rows * slice_bytes));
  const auto bytes_of = [&](const RowProductParams::Operand& vector) {
    return vector.present ? product.k * static_cast<int>(SizeOf(vector.type))
                          : 0;
  };
  params.group_rows = group_rows;
  const int threads = WarpsOf(params) * kWarpSize;
  params.row_shift =
      std::countr_zero(threads / std::bit_ceil<unsigned>(group_rows));
  params.split_slices = Parts(params.slices, splits);
  const int turns = group_rows == 1 ? 1 : 2 * Parts(group_rows, 8);
  product.scale_start =
      Params::kSumsStart + turns * threads * int{sizeof(float2)};
  product.shift_start = product.scale_start + bytes_of(product.scale);
  product.rows_start = product.shift_start + bytes_of(product.shift);
  // Rows that are read together lie in different banks.
  const int row_bytes = params.split_slices * slice_bytes;
  product.rows_pitch =
      row_bytes + (IsPacked(params)
                       ? (row_bytes + 4 * kChunkBytes) % Params::kLineBytes
                       : kChunkBytes);
  params.stages_start =
      Params::kLineBytes *
      Parts(product.rows_start + group_rows * product.rows_pitch,
            Params::kLineBytes);
}

int StageBytes(const Params& params) {
  return WarpsOf(params) * params.stage_bytes;
}

int StagesIn(int bytes, const Params& params) {
  return (bytes - params.stages_start) / StageBytes(params);
}

// How many slices the busiest warp of a block with this many tiles takes, each
// round counting `extra` more.
int64_t SlicesOfWarp(const Params& params, int team, int tiles, int extra) {
  return int64_t{Parts(tiles, WarpsOf(params) / team)} *
         (Parts(params.split_slices, team) + extra);
}

// Returns how many slices the busiest warp takes.
int64_t FormTeams(int block_tiles, Params& params) {
  int best = 1;
  for (int team = 2; team <= WarpsOf(params); team *= 2) {
    if (SlicesOfWarp(params, team, block_tiles, 1) <
        SlicesOfWarp(params, best, block_tiles, 1))
      best = team;
  }
  params.team_shift = std::countr_zero<unsigned>(best);
  params.slice_step =
      best * (params.row_major
                  ? int64_t{Params::SliceLength(false)} * params.pitch
                  : Params::kLineBytes);
  return SlicesOfWarp(params, best, block_tiles, 0);
}

// Sets the stages, and returns the size of shared memory.
//
// Two products in a row should each have one block on every multiprocessor, so
// that the second fills its stages meanwhile. Blocks go wherever there is room,
// and two of one product on a multiprocessor would double its time. So a
// product that widens its rows takes over half of the shared memory, and one
// that narrows them, which usually comes next, the rest.
int ShareOutMemory(int64_t slices, const Card& card, Params& params) {
  constexpr int kLeastStages = 3;
  const auto wanted_stages =
      static_cast<int>(std::min<int64_t>(slices, Params::kMaxStages));
  const auto all = static_cast<int>(card.max_shared_bytes_per_block);
  const int larger = all / 2 + (3 << 10);
  const bool widens = params.product.columns > params.product.k;
  // The device keeps 1 KiB for each block.
  const int in_part = StagesIn(widens ? larger : all - larger - 1024, params);
  const bool shares = card.architecture >= 90 &&
                      params.group_rows <= kMaxProductRows &&
                      in_part >= std::min(wanted_stages, kLeastStages);
  params.stages =
      std::min(wanted_stages, shares ? in_part : StagesIn(all, params));
  params.refills_few_stages =
      params.stages <
      std::min(wanted_stages,
               Params::BusyStagesFor(IsPacked(params), params.group_rows));
  if (params.refills_few_stages) params.is_plain = false;
  // However few registers the kernel has, three blocks must not crowd together.
  const int least = all / (shares && !widens ? 3 : 2) + 1024;
  return std::max(least,
                  params.stages_start + params.stages * StageBytes(params));
}

}  // namespace

PipelinedGemv PlanPipelinedGemv(const RowProductParams& product,
                                const Card& card) {
  Params params = {.product = product};
  DescribeWeights(params);
  const auto all_bytes = static_cast<int>(card.max_shared_bytes_per_block);
  int groups = Parts(product.m, kGemvGroupRows);
  LayOutRows(Parts(product.m, groups), params);
  while (params.group_rows > 1 && StagesIn(all_bytes, params) < 2)
    LayOutRows(Parts(product.m, ++groups), params);
  groups = Parts(product.m, params.group_rows);
  const int splits = Parts(params.slices, params.split_slices);
  const int blocks =
      std::clamp(card.multiprocessors / (groups * splits), 1, params.tiles);
  const int64_t slices = FormTeams(Parts(params.tiles, blocks), params);
  const int bytes = ShareOutMemory(slices, card, params);
  return {PipelinedGemvKernelFor(product.b.type, IsPacked(params),
                                 params.group_rows),
          {.grid = dim3(blocks, groups, splits),
           .block = dim3(WarpsOf(params) * kWarpSize),
           .shared_bytes = static_cast<size_t>(bytes),
           .waits_on_predecessor = true},
          params};
}

}  // namespace graphlease::kernels
