#include "src/kernels/matmul/matmul.h"

#include <cstddef>
#include <cstdint>
#include <optional>

#include "src/base/status_macros.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/tensor_maps.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/matmul/general_kernel.h"
#include "src/kernels/matmul/paths.h"
#include "src/kernels/matmul/sm80_tiling.h"
#include "src/ops/cublas_product.h"

namespace graphlease::kernels {
namespace {

using ops::internal::Product;
using ops::internal::Storage;

absl::Status Check(const Target& target, const MatMul& matmul) {
  const Checker checker(target, "MatMul");
  const View& a = matmul.a;
  const View& output = matmul.out;
  GL_RETURN_IF_ERROR(checker.CheckOutput(
      "output", matmul.out, {.kind = Expected::Kind::kFloat, .min_rank = 2}));
  const int64_t k = a.dims.empty() ? 0 : a.dims.back();
  const bool is_gated = matmul.gating != Gating::kNone;
  if (is_gated && (matmul.scale || matmul.residual))
    return checker.Refuse("a gate takes no scale and no residual");
  const int64_t n = output.dims.back() * (is_gated ? 2 : 1);
  const DataType factors =
      output.type == DataType::kFloat32 && IsKernelFloat(a.type) ? a.type
                                                                 : output.type;
  const auto matrices = [&](DataType type, int64_t rows, int64_t columns) {
    Dims dims = BatchDims(output);
    dims.insert(dims.end(), {rows, columns});
    return Expected{.type = type, .dims = dims};
  };
  GL_RETURN_IF_ERROR(
      checker.Check("a", matmul.a, matrices(factors, RowCount(output), k)));
  GL_RETURN_IF_ERROR(checker.Check("b", matmul.b, matrices(factors, k, n)));
  GL_RETURN_IF_ERROR(checker.Check("bias", matmul.bias,
                                   {.type = output.type, .dims = Dims{n}}));
  if (matmul.scale) {
    GL_RETURN_IF_ERROR(
        checker.Check("scale", *matmul.scale,
                      {.type = output.type, .dims = Dims{n}, .dense = true}));
  }
  return checker.Check("residual", matmul.residual,
                       matrices(output.type, RowCount(output), n));
}

// Empty if the view is not a batch of matrices with adjacent elements.
std::optional<Storage> StorageOf(const View& view, bool may_transpose) {
  Traversal batch(BatchDims(view));
  batch.Set(0, view);
  batch.Merge();
  const int64_t batch_stride =
      batch.PopInnermost().strides[0] / SizeOf(view.type);
  if (batch.count() > 1 || batch_stride < 0) return std::nullopt;

  const size_t last = view.dims.size() - 1;
  for (const bool transposed : {false, true}) {
    if (transposed && !may_transpose) break;
    const size_t along = transposed ? last - 1 : last;
    const size_t across = transposed ? last : last - 1;
    const int64_t run = view.dims[along];
    // The stride of a dimension of one means nothing.
    const int64_t pitch = view.dims[across] == 1 ? run : view.strides[across];
    if ((run == 1 || view.strides[along] == 1) && pitch >= run)
      return Storage{transposed, pitch, batch_stride};
  }
  return std::nullopt;
}

constexpr const char* kNotMatrices =
    "the tensor-core GEMMs need k above zero, and evenly spaced matrices with "
    "contiguous rows or columns";

std::optional<Product> OfferedProduct(const Target& target,
                                      const MatMul& matmul) {
  std::optional<Product> product = ProductOf(target, matmul);
  if (product.has_value() && product->type == DataType::kFloat32 &&
      !Tf32Pays(ProblemOf(target, matmul, *product)))
    product->allow_tf32 = false;
  return product;
}

Offer OfferWarpgroups(const Target& target, const MatMul& matmul) {
  const std::optional<Product> product = OfferedProduct(target, matmul);
  if (!product.has_value()) return Decline(kNotMatrices);
  if (!HasWarpgroups(target.device()))
    return Decline("WGMMA needs compute capability 9.0");
  if (SizeOf(product->type) != 2 &&
      !(product->allow_tf32 && product->b_storage.transposed))
    return Decline("WGMMA in float32 needs TF32 and a transposed b");
  if (!SuitsWarpgroups(target, matmul, *product))
    return Decline(
        "TMA needs aligned rows, in no input or output of the model");
  const MatMulProblem problem = ProblemOf(target, matmul, *product);
  const std::optional<WarpgroupTiling> tiling =
      ChooseWarpgroupTiling(problem, target.device());
  if (!tiling.has_value())
    return Decline("the WGMMA GEMM does not take these sizes");
  if (!WarpgroupsBeatCublas(problem, target.device(), *tiling))
    return Decline("cuBLASLt is faster at these sizes");
  return {[=, &matmul](Frame& frame) {
            return LaunchOnWarpgroups(frame, matmul, *product, *tiling);
          },
          VariantOf(*tiling)};
}

Offer OfferTwoPasses(const Target& target, const MatMul& matmul) {
  if (!HasExtendedEpilogue(matmul)) return Decline();
  return Always<LaunchInTwoPasses>(target, matmul);
}

Offer OfferTiles(const Target& target, const MatMul& matmul) {
  const std::optional<Product> product = OfferedProduct(target, matmul);
  if (!product.has_value()) return Decline(kNotMatrices);
  const MatMulProblem problem = ProblemOf(target, matmul, *product);
  if (!TilesBeatCublas(problem, target.device()))
    return Decline("cuBLASLt is faster at these sizes");
  if (!SuitsTiles(target, matmul, *product))
    return Decline("the mma.sync GEMM needs rows that are aligned to 16 bytes");
  const std::optional<MatMulTiling> tiling =
      ChooseTiling(problem, target.device());
  if (!tiling.has_value())
    return Decline("the mma.sync GEMM does not take these sizes");
  return {[=, &matmul](Frame& frame) {
            return LaunchTiled(frame, matmul, *product, *tiling);
          },
          tiling->k_blocks > 1 ? "split-K" : ""};
}

Offer OfferCublas(const Target& target, const MatMul& matmul) {
  const std::optional<Product> product = OfferedProduct(target, matmul);
  if (!product.has_value()) return Decline(kNotMatrices);
  return {[=, &matmul](Frame& frame) {
            return LaunchOnCublas(frame, matmul, *product);
          },
          NeedsActivationKernel(matmul) ? "then an activation kernel" : ""};
}

}  // namespace

absl::Status LaunchGeneral(Frame& frame, const MatMul& matmul) {
  const View& output = matmul.out;
  MatMulParams params = {.type = output.type,
                         .factor_type = matmul.a.type,
                         .has_bias = matmul.bias.has_value(),
                         .has_residual = matmul.residual.has_value(),
                         .activation = matmul.activation,
                         .alpha = matmul.alpha,
                         .m = RowCount(output),
                         .n = output.dims.back(),
                         .k = matmul.a.dims.back(),
                         .overflow = frame.OverflowFlag(output)};
  Traversal batch(BatchDims(output));
  const auto add = [&](int operand, const View& view) {
    batch.Set(operand, view);
    params.row_strides[operand] = ByteStride(view, -2);
    params.column_strides[operand] = ByteStride(view, -1);
  };
  add(MatMulParams::kA, matmul.a);
  add(MatMulParams::kB, matmul.b);
  add(MatMulParams::kOutput, output);
  if (params.has_bias)
    add(MatMulParams::kBias, RepeatRow(*matmul.bias, output.dims));
  if (params.has_residual) add(MatMulParams::kResidual, *matmul.residual);
  batch.Merge();
  batch.Fill(params.batch);

  const int64_t tiles = DivideRoundingUp(params.m, kMatMulTile) *
                        DivideRoundingUp(params.n, kMatMulTile);
  GL_ASSIGN_OR_RETURN(
      const LaunchShape shape,
      BlockShape(batch.count() * tiles, dim3(kMatMulTile, kMatMulBlockRows)));
  return frame.recorder().Launch(
      "matmul", GeneralMatMulKernel(), shape, frame.Read(matmul.a),
      frame.Read(matmul.b), frame.Read(matmul.bias),
      frame.Read(matmul.residual), frame.Write(matmul.out), params);
}

std::optional<Product> ProductOf(const Target& target, const MatMul& matmul) {
  const View& output = matmul.out;
  const std::optional<Storage> a = StorageOf(matmul.a, true);
  const std::optional<Storage> b = StorageOf(matmul.b, true);
  const std::optional<Storage> out = StorageOf(output, false);
  const std::optional<Storage> residual =
      matmul.residual.has_value() ? StorageOf(*matmul.residual, false) : out;
  const int64_t n = matmul.b.dims.back();
  const int64_t k = matmul.a.dims.back();
  const bool dense_bias =
      !matmul.bias.has_value() || n == 1 || matmul.bias->strides[0] == 1;
  if (!a || !b || !out || !residual || !dense_bias || k == 0)
    return std::nullopt;
  return Product{.type = matmul.a.type,
                 .has_fp32_result = output.type == DataType::kFloat32,
                 .batch = ElementCount(BatchDims(output)),
                 .m = RowCount(output),
                 .n = n,
                 .k = k,
                 .a_storage = *a,
                 .b_storage = *b,
                 .residual_storage = *residual,
                 .out_storage = *out,
                 .alpha = matmul.alpha,
                 .allow_tf32 = target.options().allow_tf32};
}

absl::StatusOr<Choice> Choose(const Target& target, const MatMul& matmul) {
  static constexpr Candidate<MatMul> kCandidates[] = {
      {"WGMMA GEMM with TMA", OfferWarpgroups},
      {"GEMM, then an elementwise kernel", OfferTwoPasses},
      {"mma.sync GEMM", OfferTiles},
      {"cuBLASLt", OfferCublas, Tier::kLibrary},
      {"general GEMM", Always<LaunchGeneral>, Tier::kGeneral}};
  GL_RETURN_IF_ERROR(Check(target, matmul));
  return FirstThatApplies(kCandidates, target, matmul);
}

}  // namespace graphlease::kernels
