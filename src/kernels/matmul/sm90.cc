#include "src/kernels/matmul/sm90_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/base/status_macros.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/tensor_maps.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/matmul/paths.h"
#include "src/kernels/matmul/sm90_launch.h"

namespace graphlease::kernels {
namespace {

using ops::internal::Product;
using ops::internal::Storage;

int StageDepth(const Product& product) {
  return WarpgroupTiling::kStageBytes / SizeOf(product.type);
}

bool HasAlignedRuns(const Target& target, const View& tensor,
                    const Storage& storage) {
  const auto [start, pitch] = WarpgroupMatrixOf(tensor, storage);
  return (start | pitch) % kChunkBytes == 0 &&
         target.IsAligned(tensor, kChunkBytes);
}

absl::StatusOr<CUtensorMap> MapOf(Frame& frame, const View& input,
                                  const Storage& storage, MappedMatrix matrix) {
  GL_ASSIGN_OR_RETURN(const void* const first, frame.Stage(input));
  matrix.first = static_cast<const std::byte*>(first);
  matrix.pitch_bytes = storage.pitch * SizeOf(input.type);
  matrix.is_tf32 = input.type == DataType::kFloat32;
  return MakeTensorMap(matrix);
}

}  // namespace

absl::StatusOr<CUtensorMap> MapOfA(Frame& frame, const MatMul& matmul,
                                   const Product& product,
                                   const ImageWindows& windows, int rows) {
  const int depth = StageDepth(product);
  if (windows.images > 0) {
    GL_ASSIGN_OR_RETURN(const void* const images, frame.Stage(matmul.a));
    return MakeTensorMap(images, windows, depth, rows);
  }
  return MapOf(frame, matmul.a, product.a_storage,
               {.run_length = product.k,
                .runs = product.m,
                .box_run_length = depth,
                .box_runs = rows});
}

absl::StatusOr<CUtensorMap> MapOfB(Frame& frame, const MatMul& matmul,
                                   const Product& product, int box_depth,
                                   int box_columns) {
  const MappedMatrix b = product.b_storage.transposed
                             ? MappedMatrix{.run_length = product.k,
                                            .runs = product.n,
                                            .box_run_length = box_depth,
                                            .box_runs = box_columns}
                             : MappedMatrix{.run_length = product.n,
                                            .runs = product.k,
                                            .box_run_length = box_columns,
                                            .box_runs = box_depth};
  return MapOf(frame, matmul.b, product.b_storage, b);
}

bool SuitsWarpgroups(const Target& target, const MatMul& matmul,
                     const Product& product) {
  // A tensor map holds an address, which a replay could not patch.
  return !product.a_storage.transposed && !target.IsBound(matmul.a) &&
         !target.IsBound(matmul.b) &&
         HasAlignedRuns(target, matmul.a, product.a_storage) &&
         HasAlignedRuns(target, matmul.b, product.b_storage) &&
         HasAlignedRuns(target, matmul.out, product.out_storage) &&
         (!matmul.bias.has_value() ||
          HasAlignedRuns(target, *matmul.bias, {})) &&
         (!matmul.scale.has_value() ||
          HasAlignedRuns(target, *matmul.scale, {})) &&
         (!matmul.residual.has_value() ||
          HasAlignedRuns(target, *matmul.residual, product.residual_storage));
}

absl::Status LaunchOnWarpgroups(Frame& frame, const MatMul& matmul,
                                const Product& product,
                                const WarpgroupTiling& tiling,
                                const ImageWindows& windows) {
  if (tiling.is_persistent)
    return LaunchPersistent(frame, matmul, product, tiling, windows);
  const int64_t stages = DivideRoundingUp(product.k, StageDepth(product));
  const bool wide = matmul.out.type == DataType::kFloat32;
  WarpgroupMatMulParams params = {
      .output = WarpgroupMatrixOf(matmul.out, product.out_storage),
      .m = static_cast<int>(product.m),
      .n = static_cast<int>(product.n),
      .stages = static_cast<int>(stages),
      .stage_depth = StageDepth(product),
      .block_stages =
          static_cast<int>(DivideRoundingUp(stages, tiling.k_blocks)),
      .alpha = matmul.alpha,
      .type = product.type,
      .activation = matmul.activation,
      .has_bias = !wide && matmul.bias.has_value(),
      .has_residual = !wide && matmul.residual.has_value(),
      .has_fp32_result = wide,
      .has_fp32_bias = wide && matmul.bias.has_value(),
      .has_fp32_residual = wide && matmul.residual.has_value(),
      .b_transposed = product.b_storage.transposed,
      .b_is_constant = frame.IsConstant(matmul.b),
      .overflow = frame.OverflowFlag(matmul.out),
      .tiling = tiling,
      .shared = SharedLayoutOf(tiling),
      .windows = windows};
  params.finishes_directly =
      tiling.k_blocks == 1 && !matmul.residual.has_value() &&
      !(wide && (matmul.bias || matmul.activation != Activation::kNone));
  if (matmul.bias.has_value())
    params.bias = WarpgroupMatrixOf(*matmul.bias, {});
  if (matmul.residual.has_value()) {
    params.residual =
        WarpgroupMatrixOf(*matmul.residual, product.residual_storage);
  }
  GL_ASSIGN_OR_RETURN(params.a,
                      MapOfA(frame, matmul, product, windows, tiling.rows));
  GL_ASSIGN_OR_RETURN(
      params.b,
      MapOfB(frame, matmul, product, params.stage_depth,
             params.b_transposed ? tiling.columns : tiling.panel_columns()));
  const LaunchShape shape = {
      .grid = dim3(tiling.k_blocks, DivideRoundingUp(product.m, tiling.rows),
                   DivideRoundingUp(product.n, tiling.columns)),
      .block = dim3(tiling.threads()),
      .shared_bytes = static_cast<size_t>(params.shared.bytes),
      .waits_on_predecessor = true,
      .cluster = dim3(tiling.k_blocks)};
  ShareOutUpcoming(frame.upcoming, shape.grid, params);
  const WarpgroupMatMulKernel kernel = WarpgroupMatMulKernelFor(
      tiling.columns, params.has_fp32_result || params.overflow != nullptr,
      params.activation);
  return frame.recorder().Launch(
      "matmul", kernel, shape, frame.Read(matmul.bias),
      frame.Read(matmul.residual), frame.Write(matmul.out), params);
}

}  // namespace graphlease::kernels
