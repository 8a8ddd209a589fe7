#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "src/base/status_macros.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/matmul/paths.h"
#include "src/kernels/matmul/sm90_launch.h"
#include "src/kernels/matmul/sm90_persistent_kernel.h"
#include "src/kernels/matmul/sm90_persistent_tiling.h"

namespace graphlease::kernels {
namespace {

using ops::internal::Product;
using Params = PersistentMatMulParams;

// The slots get the room that the epilogue leaves.
void LayOutSharedMemory(const Card& device, DataType result, Params& params) {
  WarpgroupTiling& tiling = params.tiling;
  const int warps = PersistentTile{tiling.rows, tiling.columns}.warps();
  params.slot_bytes =
      (tiling.rows + tiling.columns) * WarpgroupTiling::kStageBytes;
  params.warp_panels_bytes =
      Params::kPanelBytes * (params.has_residual ? Params::kResidualPanels : 1);
  params.warp_vectors_bytes =
      tiling.columns * SizeOf(result) * (params.has_scale ? 2 : 1);
  const int room =
      static_cast<int>(device.max_shared_bytes_per_block) -
      warps * (params.warp_panels_bytes + params.warp_vectors_bytes) -
      Params::kBarrierBytes;
  tiling.slots = std::min(tiling.slots, room / params.slot_bytes);
  params.laps = params.stages / tiling.slots;
  params.slots_past_laps = params.stages % tiling.slots;
  params.panels_start = tiling.slots * params.slot_bytes;
  params.vectors_start = params.panels_start + warps * params.warp_panels_bytes;
  params.barriers_start =
      params.vectors_start + warps * params.warp_vectors_bytes;
}

void LayOutBands(Params& params) {
  constexpr int kBandTiles = 16;
  const int height =
      std::min(kBandTiles / params.tiling.row_blocks, params.row_steps);
  params.band_steps = Divisor(int64_t{height} * params.column_steps);
  params.band_height = Divisor(height);
  params.last_band_height = Divisor(std::max(1, params.row_steps % height));
}

}  // namespace

absl::Status LaunchPersistent(Frame& frame, const MatMul& matmul,
                              const Product& product,
                              const WarpgroupTiling& tiling,
                              const ImageWindows& windows) {
  constexpr int kDepth = WarpgroupTiling::kStageDepth;
  const int halves = matmul.gating == Gating::kNone ? 1 : 2;
  const int n = static_cast<int>(product.n) / halves;
  const int columns = tiling.columns / halves;
  Params params = {
      .output = WarpgroupMatrixOf(matmul.out, product.out_storage),
      .m = static_cast<int>(product.m),
      .n = n,
      .half_starts = {matmul.gating == Gating::kSecondHalf ? n : 0,
                      matmul.gating == Gating::kFirstHalf ? n : 0},
      .stages = static_cast<int>(DivideRoundingUp(product.k, kDepth)),
      .row_steps = static_cast<int>(DivideRoundingUp(
          product.m, int64_t{tiling.rows} * tiling.row_blocks)),
      .column_steps = static_cast<int>(DivideRoundingUp(n, columns)),
      .alpha = matmul.alpha,
      .type = product.type,
      .activation = matmul.activation,
      .has_bias = matmul.bias.has_value(),
      .has_scale = matmul.scale.has_value(),
      .has_residual = matmul.residual.has_value(),
      .adds_residual_last =
          matmul.adds_residual_last && matmul.activation != Activation::kNone,
      .b_transposed = product.b_storage.transposed,
      .b_is_constant = frame.IsConstant(matmul.b),
      .overflow = frame.OverflowFlag(matmul.out),
      .tiling = tiling,
      .windows = windows};
  if (matmul.bias) params.bias = WarpgroupMatrixOf(*matmul.bias, {});
  if (matmul.scale) params.scale = WarpgroupMatrixOf(*matmul.scale, {});
  if (matmul.residual) {
    params.residual =
        WarpgroupMatrixOf(*matmul.residual, product.residual_storage);
  }
  LayOutSharedMemory(frame.device(), matmul.out.type, params);
  LayOutBands(params);
  GL_ASSIGN_OR_RETURN(params.a,
                      MapOfA(frame, matmul, product, windows, tiling.rows));
  int b_box_depth = kDepth;
  if (params.b_transposed) {
    params.b_box_columns = tiling.columns / 2;
    params.b_copies = 2 / tiling.row_blocks;
  } else {
    params.b_box_columns = WarpgroupTiling{.columns = columns}.panel_columns();
    params.b_copies = tiling.columns / params.b_box_columns;
    b_box_depth /= tiling.row_blocks;
  }
  GL_ASSIGN_OR_RETURN(params.b, MapOfB(frame, matmul, product, b_box_depth,
                                       params.b_box_columns));
  const int clusters =
      std::min(params.row_steps * params.column_steps,
               frame.device().multiprocessors / tiling.row_blocks);
  const PersistentTile tile = {tiling.rows, tiling.columns};
  const LaunchShape shape = {.grid = dim3(clusters * tiling.row_blocks),
                             .block = dim3(tile.threads()),
                             .shared_bytes = static_cast<size_t>(
                                 params.barriers_start + Params::kBarrierBytes),
                             .waits_on_predecessor = true,
                             .cluster = dim3(tiling.row_blocks)};
  ShareOutUpcoming(frame.upcoming, shape.grid, params);
  const PersistentMatMulKernel kernel = PersistentMatMulKernelFor(
      tile, EndingOf(ProblemOf(frame, matmul, product)));
  return frame.recorder().Launch(
      "matmul", kernel, shape, frame.Read(matmul.bias),
      matmul.scale ? frame.Read(*matmul.scale) : In<std::byte>(),
      frame.Read(matmul.residual), frame.Write(matmul.out), params);
}

}  // namespace graphlease::kernels
