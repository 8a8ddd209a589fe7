#include "src/kernels/matmul/sm90_kernel.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "src/base/status_macros.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/tensor_maps.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/matmul/paths.h"

namespace graphlease::kernels {
namespace {

using ops::internal::Product;
using ops::internal::Storage;

constexpr int kElementBytes = 2;
// More would push out of the cache what is needed sooner.
constexpr size_t kMaxUpcomingBytes = size_t{12} << 20;

WarpgroupMatMulParams::Matrix MatrixOf(const View& view,
                                       const Storage& storage) {
  return {ByteOffset(view), storage.pitch * SizeOf(view.type)};
}

bool HasAlignedRuns(const Target& target, const View& tensor,
                    const Storage& storage) {
  const auto [start, pitch] = MatrixOf(tensor, storage);
  return (start | pitch) % kChunkBytes == 0 &&
         target.IsAligned(tensor, kChunkBytes);
}

absl::StatusOr<CUtensorMap> MapOf(Frame& frame, const View& input,
                                  const Storage& storage, MappedMatrix matrix) {
  GL_ASSIGN_OR_RETURN(const void* const first, frame.Stage(input));
  matrix.first = static_cast<const std::byte*>(first);
  matrix.pitch_bytes = storage.pitch * kElementBytes;
  return MakeTensorMap(matrix);
}

absl::Status MapOperands(Frame& frame, const MatMul& matmul,
                         const Product& product,
                         WarpgroupMatMulParams& params) {
  constexpr int kDepth = WarpgroupTiling::kStageDepth;
  const WarpgroupTiling& tiling = params.tiling;
  if (params.windows.images > 0) {
    GL_ASSIGN_OR_RETURN(const void* const images, frame.Stage(matmul.a));
    GL_ASSIGN_OR_RETURN(
        params.a, MakeTensorMap(images, params.windows, kDepth, tiling.rows));
  } else {
    GL_ASSIGN_OR_RETURN(params.a, MapOf(frame, matmul.a, product.a_storage,
                                        {.run_length = product.k,
                                         .runs = product.m,
                                         .box_run_length = kDepth,
                                         .box_runs = tiling.rows}));
  }
  const MappedMatrix b =
      params.b_transposed
          ? MappedMatrix{.run_length = product.k,
                         .runs = product.n,
                         .box_run_length = kDepth,
                         .box_runs = tiling.columns}
          : MappedMatrix{.run_length = product.n,
                         .runs = product.k,
                         .box_run_length = tiling.panel_columns(),
                         .box_runs = kDepth};
  GL_ASSIGN_OR_RETURN(params.b, MapOf(frame, matmul.b, product.b_storage, b));
  return absl::OkStatus();
}

void ShareOutUpcoming(std::span<const std::byte> upcoming, const dim3& grid,
                      WarpgroupMatMulParams& params) {
  constexpr int kLineBytes = 128;
  if (reinterpret_cast<uintptr_t>(upcoming.data()) % kChunkBytes != 0) return;
  params.upcoming = upcoming.data();
  params.upcoming_bytes = static_cast<int>(
      std::min(upcoming.size(), kMaxUpcomingBytes) / kChunkBytes * kChunkBytes);
  params.upcoming_share = static_cast<int>(
      kLineBytes *
      DivideRoundingUp(params.upcoming_bytes,
                       int64_t{kLineBytes} * grid.x * grid.y * grid.z));
}

}  // namespace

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
         (!matmul.residual.has_value() ||
          HasAlignedRuns(target, *matmul.residual, product.residual_storage));
}

absl::Status LaunchOnWarpgroups(Frame& frame, const MatMul& matmul,
                                const Product& product,
                                const WarpgroupTiling& tiling,
                                const ImageWindows& windows) {
  const int64_t stages =
      DivideRoundingUp(product.k, WarpgroupTiling::kStageDepth);
  const bool wide = matmul.out.type == DataType::kFloat32;
  WarpgroupMatMulParams params = {
      .output = MatrixOf(matmul.out, product.out_storage),
      .m = static_cast<int>(product.m),
      .n = static_cast<int>(product.n),
      .stages = static_cast<int>(stages),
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
  if (matmul.bias.has_value()) params.bias = MatrixOf(*matmul.bias, {});
  if (matmul.residual.has_value()) {
    params.residual = MatrixOf(*matmul.residual, product.residual_storage);
  }
  GL_RETURN_IF_ERROR(MapOperands(frame, matmul, product, params));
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
