#include "src/model/operators/product.h"

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

Dims BatchDims(const View& matrix) {
  return {matrix.dims.begin(), matrix.dims.end() - 2};
}

Dims WithMatrix(Dims batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

absl::Status LowerMatMul(Lowering& op) {
  return op.SetOutput(MultiplyAnyRank(op, op.Input(0), op.Input(1), 1));
}

absl::Status LowerGemm(Lowering& op) {
  const View& a = op.Input(0);
  const View& b = op.Input(1);
  if (a.rank() != 2 || b.rank() != 2) {
    return absl::InvalidArgumentError(
        absl::StrCat("it needs two matrices, not ", FormatDims(a.dims), " and ",
                     FormatDims(b.dims)));
  }
  GL_ASSIGN_OR_RETURN(
      const View product,
      Multiply(op, op.Int("transA", 0) != 0 ? TransposeMatrix(a) : a,
               op.Int("transB", 0) != 0 ? TransposeMatrix(b) : b,
               AttributeOr(op.node(), "alpha", 1.0F)));
  const float beta = AttributeOr(op.node(), "beta", 1.0F);
  if (!op.HasInput(2) || beta == 0) return op.SetOutput(product);

  View c = op.Input(2);
  if (!Broadcast(c, product.dims).has_value()) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot add ", FormatDims(c.dims), " to a product of ",
                     FormatDims(product.dims)));
  }
  if (beta != 1) {
    GL_ASSIGN_OR_RETURN(
        c, op.Map(Opcode::kMul, c.type, {c, op.Scalar(c.type, beta)}));
  }
  return op.SetOutput(op.Map(Opcode::kAdd, c.type, {product, c}));
}

}  // namespace

absl::StatusOr<View> Multiply(Lowering& op, View a, View b, float alpha,
                              std::optional<DataType> result) {
  const DataType type = result.value_or(a.type);
  const int64_t m = a.dims[a.rank() - 2];
  const int64_t k = a.dims.back();
  const int64_t n = b.dims.back();
  const std::optional<Dims> batch = BroadcastDims(BatchDims(a), BatchDims(b));
  if (!batch.has_value() || b.dims[b.rank() - 2] != k) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot multiply ", FormatDims(a.dims), " by ", FormatDims(b.dims)));
  }
  const Dims dims = WithMatrix(*batch, m, n);
  GL_RETURN_IF_ERROR(CheckDims(dims));
  if (k == 0 || ElementCount(dims) == 0)
    return Broadcast(op.Scalar(type, 0), dims).value();

  View out = op.draft().AddScratch(type, dims);
  View product = out;
  if (b.rank() == 2) {
    // One tall product is faster than a batch that shares its right side.
    GL_ASSIGN_OR_RETURN(a, op.Reshaped(a, {a.count() / k, k}));
    product = DenseView(out.buffer, out.type, {a.dims[0], n});
  } else {
    a = Broadcast(a, WithMatrix(*batch, m, k)).value();
    b = Broadcast(b, WithMatrix(*batch, k, n)).value();
    GL_RETURN_IF_ERROR(CheckDims(a.dims));
    GL_RETURN_IF_ERROR(CheckDims(b.dims));
  }
  GL_RETURN_IF_ERROR(
      op.Emit(MatMul{.a = a, .b = b, .alpha = alpha, .out = product}).status());
  return out;
}

absl::StatusOr<View> MultiplyAnyRank(Lowering& op, const View& a, const View& b,
                                     float alpha) {
  if (a.rank() == 0 || b.rank() == 0)
    return absl::InvalidArgumentError("it cannot multiply a scalar");
  GL_ASSIGN_OR_RETURN(View out,
                      Multiply(op, a.rank() == 1 ? InsertAxis(a, 0) : a,
                               b.rank() == 1 ? InsertAxis(b, 1) : b, alpha));
  if (a.rank() == 1) out = Select(out, out.rank() - 2, 0);
  if (b.rank() == 1) out = Select(out, out.rank() - 1, 0);
  return out;
}

std::vector<Operator> ProductOperators() {
  return {
      {.name = "Gemm",
       .first_opset = 7,
       .min_inputs = 2,
       .max_inputs = 3,
       .types = TypeClass::kComputeFloat,
       .attributes = {{"alpha", AttributeKind::kFloat},
                      {"beta", AttributeKind::kFloat},
                      {"transA"},
                      {"transB"}},
       .runs_on_host = false,
       .check = CheckSameTypes,
       .lower = LowerGemm},
      {.name = "MatMul",
       .min_inputs = 2,
       .max_inputs = 2,
       .types = TypeClass::kComputeFloat,
       .runs_on_host = false,
       .check = CheckSameTypes,
       .lower = LowerMatMul},
  };
}

}  // namespace graphlease::model
