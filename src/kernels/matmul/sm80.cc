#include "src/kernels/matmul/sm80_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/matmul/paths.h"

namespace graphlease::kernels {
namespace {

using ops::internal::Product;
using ops::internal::Storage;

TiledMatMulParams::Matrix MatrixOf(const View& view, const Storage& storage) {
  const int64_t size = SizeOf(view.type);
  return {ByteOffset(view), storage.pitch * size, storage.batch_stride * size};
}

// Whether each of its runs of adjacent elements starts at a multiple of
// `bytes`.
bool HasAlignedRuns(const Target& target, const View& tensor,
                    const Storage& storage, int64_t runs, int bytes) {
  const auto [start, pitch, batch_stride] = MatrixOf(tensor, storage);
  return (start | batch_stride | (runs > 1 ? pitch : 0)) % bytes == 0 &&
         target.IsAligned(tensor, bytes);
}

bool HasWholeQuads(const Target& target, const MatMul& matmul,
                   const Product& product) {
  const int bytes = 4 * SizeOf(matmul.out.type);
  return product.n % 4 == 0 &&
         HasAlignedRuns(target, matmul.out, product.out_storage, product.m,
                        bytes) &&
         (!matmul.bias.has_value() ||
          HasAlignedRuns(target, *matmul.bias, {}, 1, bytes)) &&
         (!matmul.residual.has_value() ||
          HasAlignedRuns(target, *matmul.residual, product.residual_storage,
                         product.m, bytes));
}

}  // namespace

MatMulProblem ProblemOf(const Target& target, const MatMul& matmul,
                        const Product& product) {
  return {.type = product.type,
          .allow_tf32 = product.allow_tf32,
          .b_transposed = product.b_storage.transposed,
          .second_pass = NeedsActivationKernel(matmul) ||
                         target.FactsOf(matmul.out).is_narrowed,
          .batch = product.batch,
          .m = product.m,
          .n = product.n,
          .k = product.k,
          .activation = matmul.activation,
          .has_residual = matmul.residual.has_value(),
          .has_fp32_result = product.has_fp32_result,
          .is_gated = matmul.gating != Gating::kNone,
          .is_extended = HasExtendedEpilogue(matmul)};
}

bool SuitsTiles(const Target& target, const MatMul& matmul,
                const Product& product) {
  const int64_t b_runs = product.b_storage.transposed ? product.n : product.k;
  return !product.a_storage.transposed &&
         HasAlignedRuns(target, matmul.a, product.a_storage, product.m,
                        kChunkBytes) &&
         HasAlignedRuns(target, matmul.b, product.b_storage, b_runs,
                        kChunkBytes);
}

TiledLaunch TiledLaunchOf(const Frame& frame, const MatMul& matmul,
                          const Product& product, const MatMulTiling& tiling) {
  const MatMulProblem problem = ProblemOf(frame, matmul, product);
  TiledMatMulParams params = {
      .a = MatrixOf(matmul.a, product.a_storage),
      .b = MatrixOf(matmul.b, product.b_storage),
      .output = MatrixOf(matmul.out, product.out_storage),
      .m = static_cast<int>(product.m),
      .n = static_cast<int>(product.n),
      .k = static_cast<int>(product.k),
      .block_k = static_cast<int>(StageCount(problem, tiling) *
                                  tiling.stage_bytes / SizeOf(product.type)),
      .alpha = matmul.alpha,
      .activation = matmul.activation,
      .has_bias = matmul.bias.has_value(),
      .has_residual = matmul.residual.has_value(),
      .b_is_constant = frame.IsConstant(matmul.b),
      .whole_quads = HasWholeQuads(frame, matmul, product),
      .has_fp32_result = matmul.out.type == DataType::kFloat32,
      .overflow = frame.OverflowFlag(matmul.out),
      .tiling = tiling,
      .shared = SharedLayoutOf(problem, tiling)};
  if (params.has_bias) params.bias = MatrixOf(*matmul.bias, {});
  if (params.has_residual) {
    params.residual = MatrixOf(*matmul.residual, product.residual_storage);
  }
  const LaunchShape shape = {
      .grid =
          dim3(DivideRoundingUp(product.n, tiling.columns()) * tiling.k_blocks,
               DivideRoundingUp(product.m, tiling.rows()), product.batch),
      .block = dim3(tiling.threads()),
      .shared_bytes = static_cast<size_t>(params.shared.bytes),
      .waits_on_predecessor = true,
      .cluster = dim3(tiling.k_blocks)};
  return {shape, params};
}

absl::Status LaunchTiled(Frame& frame, const MatMul& matmul,
                         const Product& product, const MatMulTiling& tiling) {
  const auto [shape, params] = TiledLaunchOf(frame, matmul, product, tiling);
  return frame.recorder().Launch(
      "matmul",
      TiledMatMulKernelFor(product.type, product.allow_tf32,
                           product.b_storage.transposed, tiling.warp_rows),
      shape, frame.Read(matmul.a), frame.Read(matmul.b),
      frame.Read(matmul.bias), frame.Read(matmul.residual),
      frame.Write(matmul.out), params);
}

}  // namespace graphlease::kernels
