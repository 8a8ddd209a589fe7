// Softmax, and layer and RMS normalization.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/reduction.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// With the dimensions from `axis` on merged into one.
Dims MergeFrom(const Dims& dims, int axis) {
  Dims merged(dims.begin(), dims.begin() + axis);
  merged.push_back(ElementCount(Dims(dims.begin() + axis, dims.end())));
  return merged;
}

absl::StatusOr<View> SoftmaxOfRows(Lowering& op, const View& rows) {
  return op.Emit(Softmax{rows, op.draft().AddScratch(rows.type, rows.dims)});
}

absl::Status LowerSoftmax(Lowering& op) {
  const View& x = op.Input(0);
  // Before opset 13, it spans all dimensions from the axis on.
  const bool merges = op.node().opset < 13;
  GL_ASSIGN_OR_RETURN(const int axis,
                      ResolveAxis(op.Int("axis", merges ? 1 : -1), x.rank()));
  if (merges) {
    GL_ASSIGN_OR_RETURN(const View rows,
                        op.Reshaped(x, MergeFrom(x.dims, axis)));
    GL_ASSIGN_OR_RETURN(const View out, SoftmaxOfRows(op, rows));
    return op.SetOutput(op.Reshaped(out, x.dims));
  }
  GL_ASSIGN_OR_RETURN(const View out, SoftmaxOfRows(op, SwapWithLast(x, axis)));
  return op.SetOutput(SwapWithLast(out, axis));
}

// The mean and the inverse of the deviation, which only training reads.
absl::Status SetStatistics(Lowering& op, int first_axis, float epsilon) {
  const Dims axes = AxesFrom(first_axis, op.Input(0).rank());
  const Term x = Term(op, op.Input(0)).Widened();
  const Term mean = ReduceAxes(Reduction::kMean, x, axes);
  if (op.HasOutput(1)) GL_RETURN_IF_ERROR(op.SetOutput(mean.view(), 1));
  if (!op.HasOutput(2)) return absl::OkStatus();
  const Term centered = x - mean;
  const Term variance = ReduceAxes(Reduction::kMean, centered * centered, axes);
  return op.SetOutput((1 / Map(Opcode::kSqrt, variance + epsilon)).view(), 2);
}

absl::Status LowerNorm(Lowering& op, bool subtract_mean) {
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const int axis,
                      ResolveAxis(op.Int("axis", -1), x.rank()));
  GL_ASSIGN_OR_RETURN(const View rows, op.Reshaped(x, MergeFrom(x.dims, axis)));
  Norm norm{.addends = {{rows}},
            .subtract_mean = subtract_mean,
            .epsilon = AttributeOr(op.node(), "epsilon", 1e-5F),
            .out = op.draft().AddScratch(x.type, rows.dims)};
  if (op.HasOutput(1) || op.HasOutput(2))
    GL_RETURN_IF_ERROR(SetStatistics(op, axis, norm.epsilon));

  // A scale or shift that varies from row to row becomes a step of its own.
  std::vector<std::pair<Opcode, View>> separate;
  for (const int input : {1, 2}) {
    if (!op.HasInput(input)) continue;
    const std::optional<View> full = Broadcast(op.Input(input), x.dims);
    if (!full.has_value()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "input ", input, " of shape ", FormatDims(op.Input(input).dims),
          " does not broadcast to ", FormatDims(x.dims)));
    }
    std::optional<View> row = Reshape(*full, rows.dims);
    if (row.has_value()) row = CommonRow(*row);
    if (row.has_value() && separate.empty()) {
      (input == 1 ? norm.scale : norm.shift) = row;
    } else {
      separate.emplace_back(input == 1 ? Opcode::kMul : Opcode::kAdd, *full);
    }
  }
  GL_ASSIGN_OR_RETURN(View out, op.Emit(std::move(norm)));
  out = DenseView(out.buffer, out.type, x.dims);
  for (const auto& [opcode, operand] : separate) {
    GL_ASSIGN_OR_RETURN(out, op.Map(opcode, x.type, {out, operand}));
  }
  return op.SetOutput(out);
}

}  // namespace

std::vector<Operator> NormalizationOperators() {
  const std::vector<AttributeSpec> norm_attributes = {
      {"axis"}, {"epsilon", AttributeKind::kFloat}, {"stash_type"}};
  return {
      {.name = "LayerNormalization",
       .min_inputs = 2,
       .max_inputs = 3,
       .max_outputs = 3,
       .types = TypeClass::kComputeFloat,
       .attributes = norm_attributes,
       .runs_on_host = false,
       .check = CheckNorm,
       .lower = [](Lowering& op) { return LowerNorm(op, true); },
       .declines = "a `stash_type` other than f32"},
      {.name = "RMSNormalization",
       .first_opset = 23,
       .min_inputs = 2,
       .max_inputs = 2,
       .types = TypeClass::kComputeFloat,
       .attributes = norm_attributes,
       .runs_on_host = false,
       .check = CheckNorm,
       .lower = [](Lowering& op) { return LowerNorm(op, false); },
       .declines = "a `stash_type` other than f32"},
      // ONNX Runtime's name for it before opset 23.
      {.name = "SimplifiedLayerNormalization",
       .min_inputs = 2,
       .max_inputs = 2,
       .types = TypeClass::kComputeFloat,
       .attributes = norm_attributes,
       .runs_on_host = false,
       .check = CheckNorm,
       .lower = [](Lowering& op) { return LowerNorm(op, false); },
       .declines = "a `stash_type` other than f32"},
      {.name = "Softmax",
       .types = TypeClass::kComputeFloat,
       .attributes = {{"axis"}},
       .runs_on_host = false,
       .lower = LowerSoftmax},
  };
}

}  // namespace graphlease::model
