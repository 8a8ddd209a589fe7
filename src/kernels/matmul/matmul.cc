#include "src/kernels/matmul/matmul.h"

#include <cstddef>
#include <cstdint>

#include "src/base/status_macros.h"
#include "src/core/recorder/library_support.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/matmul/general_kernel.h"
#include "src/kernels/matmul/paths.h"
#include "src/kernels/matmul/sm80_tiling.h"
#include "src/ops/cublas_product.h"

namespace graphlease::kernels {
namespace {

using ops::internal::Product;
using ops::internal::Storage;

absl::Status Check(Recorder& recorder, const MatMul& matmul) {
  const Checker checker(recorder, "MatMul");
  const Layout& a = matmul.a.layout;
  const Layout& output = matmul.output.layout;
  GL_RETURN_IF_ERROR(
      checker.Check("output", matmul.output,
                    {.kind = Expected::Kind::kFloat, .min_rank = 2}));
  const int64_t k = a.dims.empty() ? 0 : a.dims.back();
  const int64_t n = output.dims.back();
  const auto matrices = [&](int64_t rows, int64_t columns) {
    Dims dims = BatchDims(output);
    dims.insert(dims.end(), {rows, columns});
    return Expected{.type = output.type, .dims = dims};
  };
  GL_RETURN_IF_ERROR(
      checker.Check("a", matmul.a, matrices(RowCount(output), k)));
  GL_RETURN_IF_ERROR(checker.Check("b", matmul.b, matrices(k, n)));
  GL_RETURN_IF_ERROR(checker.Check("bias", matmul.bias,
                                   {.type = output.type, .dims = Dims{n}}));
  return checker.Check("residual", matmul.residual,
                       matrices(RowCount(output), n));
}

// Empty if the layout is not a batch of matrices with adjacent elements.
std::optional<Storage> StorageOf(const Layout& layout, bool may_transpose) {
  Traversal batch(BatchDims(layout));
  batch.Set(0, layout);
  batch.Merge();
  const int64_t batch_stride =
      batch.PopInnermost().strides[0] / SizeOf(layout.type);
  if (batch.count() > 1 || batch_stride < 0) return std::nullopt;

  const size_t last = layout.dims.size() - 1;
  for (const bool transposed : {false, true}) {
    if (transposed && !may_transpose) break;
    const size_t along = transposed ? last - 1 : last;
    const size_t across = transposed ? last : last - 1;
    const int64_t run = layout.dims[along];
    // The stride of a dimension of one means nothing.
    const int64_t pitch =
        layout.dims[across] == 1 ? run : layout.strides[across];
    if ((run == 1 || layout.strides[along] == 1) && pitch >= run)
      return Storage{transposed, pitch, batch_stride};
  }
  return std::nullopt;
}

}  // namespace

absl::Status LaunchGeneral(Recorder& recorder, const MatMul& matmul) {
  const Layout& output = matmul.output.layout;
  MatMulParams params = {.type = output.type,
                         .has_bias = matmul.bias.has_value(),
                         .has_residual = matmul.residual.has_value(),
                         .activation = matmul.activation,
                         .alpha = matmul.alpha,
                         .m = RowCount(output),
                         .n = output.dims.back(),
                         .k = matmul.a.layout.dims.back()};
  Traversal batch(BatchDims(output));
  const auto add = [&](int operand, const Layout& layout) {
    batch.Set(operand, layout);
    params.row_strides[operand] = ByteStride(layout, -2);
    params.column_strides[operand] = ByteStride(layout, -1);
  };
  add(MatMulParams::kA, matmul.a.layout);
  add(MatMulParams::kB, matmul.b.layout);
  add(MatMulParams::kOutput, output);
  if (params.has_bias)
    add(MatMulParams::kBias, RepeatRow(matmul.bias->layout, output.dims));
  if (params.has_residual)
    add(MatMulParams::kResidual, matmul.residual->layout);
  batch.Merge();
  batch.Fill(params.batch);

  const int64_t tiles = DivideRoundingUp(params.m, kMatMulTile) *
                        DivideRoundingUp(params.n, kMatMulTile);
  GL_ASSIGN_OR_RETURN(
      const LaunchShape shape,
      BlockShape(batch.count() * tiles, dim3(kMatMulTile, kMatMulBlockRows)));
  return recorder.Launch("matmul", GeneralMatMulKernel(), shape,
                         matmul.a.buffer, matmul.b.buffer,
                         BufferOf(matmul.bias), BufferOf(matmul.residual),
                         matmul.output.buffer, params);
}

std::optional<Product> ProductOf(const MatMul& matmul) {
  const Layout& output = matmul.output.layout;
  const std::optional<Storage> a = StorageOf(matmul.a.layout, true);
  const std::optional<Storage> b = StorageOf(matmul.b.layout, true);
  const std::optional<Storage> out = StorageOf(output, false);
  const std::optional<Storage> residual =
      matmul.residual.has_value() ? StorageOf(matmul.residual->layout, false)
                                  : out;
  const int64_t n = output.dims.back();
  const int64_t k = matmul.a.layout.dims.back();
  const bool dense_bias =
      !matmul.bias.has_value() || n == 1 || matmul.bias->layout.strides[0] == 1;
  if (!a || !b || !out || !residual || !dense_bias || k == 0)
    return std::nullopt;
  return Product{.type = output.type,
                 .batch = ElementCount(BatchDims(output)),
                 .m = RowCount(output),
                 .n = n,
                 .k = k,
                 .a_storage = *a,
                 .b_storage = *b,
                 .residual_storage = *residual,
                 .out_storage = *out,
                 .alpha = matmul.alpha,
                 .allow_tf32 = matmul.allow_tf32};
}

absl::Status Launch(Recorder& recorder, const MatMul& matmul) {
  GL_RETURN_IF_ERROR(Check(recorder, matmul));
  if (ElementCount(matmul.output.layout.dims) == 0) return absl::OkStatus();
  const std::optional<Product> product = ProductOf(matmul);
  if (!product.has_value()) return LaunchGeneral(recorder, matmul);

  const MatMulProblem problem = ProblemOf(matmul, *product);
  const internal::DeviceTraits& device = internal::DeviceOf(recorder);
  if (const std::optional<WarpgroupTiling> tiling =
          ChooseWarpgroupTiling(problem, device);
      tiling.has_value() && SuitsWarpgroups(recorder, matmul, *product))
    return LaunchOnWarpgroups(recorder, matmul, *product, *tiling);
  if (TilesBeatCublas(problem, device) &&
      SuitsTiles(recorder, matmul, *product)) {
    if (const std::optional<MatMulTiling> tiling =
            ChooseTiling(problem, device))
      return LaunchTiled(recorder, matmul, *product, *tiling);
  }
  absl::Status status = LaunchOnCublas(recorder, matmul, *product);
  if (!absl::IsUnimplemented(status)) return status;
  return LaunchGeneral(recorder, matmul);
}

}  // namespace graphlease::kernels
