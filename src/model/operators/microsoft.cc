// ONNX Runtime's fused operators other than attention. Each is written out, and
// the rewrites fuse it again along with its neighbours.

#include <cstdint>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/product.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

absl::StatusOr<View> PlusInput(Lowering& op, const View& x, int input) {
  if (!op.HasInput(input)) return x;
  return op.Map(Opcode::kAdd, x.type, {x, op.Input(input)});
}

template <Opcode kGelu>
absl::Status LowerBiasGelu(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const View x, PlusInput(op, op.Input(0), 1));
  return op.SetOutput(op.Map(kGelu, x.type, {x}));
}

absl::Status LowerBiasAdd(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const View x, PlusInput(op, op.Input(0), 1));
  return op.SetOutput(PlusInput(op, x, 2));
}

absl::Status LowerBiasSplitGelu(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const View x, PlusInput(op, op.Input(0), 1));
  if (x.rank() != 3 || x.dims[2] % 2 != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot halve the rows of ", FormatDims(x.dims)));
  }
  const int64_t half = x.dims[2] / 2;
  return op.SetOutput((Term(op, Slice(x, 2, 0, half)) *
                       Map(Opcode::kGelu, Term(op, Slice(x, 2, half, half))))
                          .view());
}

absl::Status LowerQuickGelu(Lowering& op) {
  const View& x = op.Input(0);
  const View alpha =
      op.Scalar(DataType::kFloat32, AttributeOr(op.node(), "alpha", 1.702F));
  GL_ASSIGN_OR_RETURN(View gate, op.Map(Opcode::kMul, x.type, {x, alpha}));
  GL_ASSIGN_OR_RETURN(gate, op.Map(Opcode::kSigmoid, x.type, {gate}));
  return op.SetOutput(op.Map(Opcode::kMul, x.type, {x, gate}));
}

// Sets the first output to the norm of `sum`.
absl::Status Normalize(Lowering& op, const View& sum, bool subtract_mean,
                       int scale, std::optional<int> shift) {
  Norm norm{.addends = {{sum}},
            .subtract_mean = subtract_mean,
            .epsilon = AttributeOr(op.node(), "epsilon", 1e-12F),
            .scale = op.Input(scale),
            .out = op.draft().AddScratch(sum.type, sum.dims)};
  if (shift.has_value() && op.HasInput(*shift)) norm.shift = op.Input(*shift);
  for (const std::optional<View>& row : {norm.scale, norm.shift}) {
    if (row.has_value() &&
        (sum.rank() == 0 || row->dims != Dims{sum.dims.back()})) {
      return absl::InvalidArgumentError(
          absl::StrCat("a scale or shift of ", FormatDims(row->dims),
                       " does not fit the rows of ", FormatDims(sum.dims)));
    }
  }
  return op.SetOutput(op.Emit(std::move(norm)));
}

absl::Status CheckSkipNorm(const Graph& graph, const Node& node) {
  for (const int output : {1, 2}) {
    if (output < std::ssize(node.outputs) && node.outputs[output] != kNoValue)
      return absl::UnimplementedError("it outputs statistics for training");
  }
  return CheckSameTypes(graph, node);
}

template <bool kSubtractMean>
absl::Status LowerSkipNorm(Lowering& op) {
  // The bias comes first, as it did in the product that it was taken from.
  GL_ASSIGN_OR_RETURN(View sum,
                      PlusInput(op, op.Input(0), kSubtractMean ? 4 : 3));
  GL_ASSIGN_OR_RETURN(sum, PlusInput(op, sum, 1));
  if (op.HasOutput(3)) GL_RETURN_IF_ERROR(op.SetOutput(sum, 3));
  return Normalize(op, sum, kSubtractMean, 2,
                   kSubtractMean ? std::optional(3) : std::nullopt);
}

enum EmbedInput : uint8_t {
  kIds,
  kSegmentIds,
  kWords,
  kPositions,
  kSegments,
  kScale,
  kShift,
  kMask,
  kPositionIds
};

absl::Status CheckEmbedNorm(const Graph& /*graph*/, const Node& node) {
  for (const int input : {kWords, kPositions, kScale}) {
    if (input >= std::ssize(node.inputs) || node.inputs[input] == kNoValue)
      return absl::UnimplementedError("it lacks a table or its scale");
  }
  return absl::OkStatus();
}

absl::StatusOr<View> LookUp(Lowering& op, const View& table, const View& ids) {
  if (table.rank() != 2 || table.dims[0] == 0 || ids.rank() != 2) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot look up ids of ", FormatDims(ids.dims),
                     " in a table of ", FormatDims(table.dims)));
  }
  GL_ASSIGN_OR_RETURN(
      const View out,
      op.Allocate(table.type, {ids.dims[0], ids.dims[1], table.dims[1]}));
  return op.Emit(Gather{table, ids, 0, out});
}

// How many tokens of each row are not padding.
absl::StatusOr<View> CountTokens(Lowering& op) {
  constexpr DataType kType = DataType::kInt32;
  const Dims& dims = op.Input(kIds).dims;
  if (!op.HasInput(kMask))
    return Broadcast(op.Scalar(kType, 0), {dims[0]}).value();
  GL_ASSIGN_OR_RETURN(View real, op.Reshaped(op.Input(kMask), dims));
  GL_ASSIGN_OR_RETURN(
      real, op.Map(Opcode::kEqual, kType, {real, op.Scalar(kType, 1)}));
  GL_ASSIGN_OR_RETURN(real, op.Cast(real, kType));
  return op.Emit(
      Reduce{Reduction::kSum, real, op.draft().AddScratch(kType, {dims[0]})});
}

absl::Status LowerEmbedNorm(Lowering& op) {
  GL_ASSIGN_OR_RETURN(View sum, LookUp(op, op.Input(kWords), op.Input(kIds)));
  const auto add = [&](int table, const View& ids) -> absl::Status {
    GL_ASSIGN_OR_RETURN(const View rows, LookUp(op, op.Input(table), ids));
    GL_ASSIGN_OR_RETURN(sum, op.Map(Opcode::kAdd, sum.type, {sum, rows}));
    return absl::OkStatus();
  };
  GL_ASSIGN_OR_RETURN(const View in_order,
                      Positions(op, {sum.dims[1]}, 0).view());
  GL_RETURN_IF_ERROR(add(kPositions, op.HasInput(kPositionIds)
                                         ? op.Input(kPositionIds)
                                         : InsertAxis(in_order, 0)));
  if (op.HasInput(kSegmentIds) && op.HasInput(kSegments))
    GL_RETURN_IF_ERROR(add(kSegments, op.Input(kSegmentIds)));
  if (op.HasOutput(1)) GL_RETURN_IF_ERROR(op.SetOutput(CountTokens(op), 1));
  if (op.HasOutput(2)) GL_RETURN_IF_ERROR(op.SetOutput(sum, 2));
  return Normalize(op, sum, /*subtract_mean=*/true, kScale, kShift);
}

View Transposed(const Lowering& op, View x, std::string_view matrix,
                std::string_view batch) {
  if (x.rank() < 2) return x;
  if (op.Int(batch, 0) != 0) {
    // The first axis becomes the last but one.
    Dims order(x.rank());
    std::iota(order.begin(), order.end() - 2, 1);
    order.back() = x.rank() - 1;
    x = Permute(x, order);
  }
  return op.Int(matrix, 0) != 0 ? TransposeMatrix(x) : x;
}

absl::Status LowerFusedMatMul(Lowering& op) {
  return op.SetOutput(
      MultiplyAnyRank(op, Transposed(op, op.Input(0), "transA", "transBatchA"),
                      Transposed(op, op.Input(1), "transB", "transBatchB"),
                      AttributeOr(op.node(), "alpha", 1.0F)));
}

}  // namespace

std::vector<Operator> MicrosoftOperators() {
  constexpr TypeClass kFloats = TypeClass::kComputeFloat;
  const AttributeSpec alpha = {"alpha", AttributeKind::kFloat};
  const AttributeSpec epsilon = {"epsilon", AttributeKind::kFloat};
  std::vector<Operator> entries = {
      {.name = "BiasAdd",
       .min_inputs = 3,
       .max_inputs = 3,
       .types = kFloats,
       .lower = LowerBiasAdd},
      {.name = "BiasSplitGelu",
       .min_inputs = 2,
       .max_inputs = 2,
       .types = kFloats,
       .lower = LowerBiasSplitGelu},
      {.name = "BiasGelu",
       .min_inputs = 2,
       .max_inputs = 2,
       .types = kFloats,
       .lower = LowerBiasGelu<Opcode::kGelu>},
      {.name = "EmbedLayerNormalization",
       .max_inputs = 9,
       .max_outputs = 3,
       .attributes = {epsilon, {"mask_index_type"}},
       .check = CheckEmbedNorm,
       .lower = LowerEmbedNorm},
      {.name = "FastGelu",
       .max_inputs = 2,
       .types = kFloats,
       .lower = LowerBiasGelu<Opcode::kGeluTanh>},
      {.name = "FusedMatMul",
       .min_inputs = 2,
       .max_inputs = 2,
       .types = kFloats,
       .attributes =
           {alpha, {"transA"}, {"transB"}, {"transBatchA"}, {"transBatchB"}},
       .lower = LowerFusedMatMul},
      {.name = "Gelu", .types = kFloats, .lower = LowerBiasGelu<Opcode::kGelu>},
      {.name = "QuickGelu",
       .types = kFloats,
       .attributes = {alpha},
       .lower = LowerQuickGelu},
      {.name = "SkipLayerNormalization",
       .min_inputs = 3,
       .max_inputs = 5,
       .max_outputs = 4,
       .types = kFloats,
       .attributes = {epsilon},
       .check = CheckSkipNorm,
       .lower = LowerSkipNorm<true>,
       .declines = "statistics as outputs"},
      {.name = "SkipSimplifiedLayerNormalization",
       .min_inputs = 3,
       .max_inputs = 4,
       .max_outputs = 4,
       .types = kFloats,
       .attributes = {epsilon},
       .check = CheckSkipNorm,
       .lower = LowerSkipNorm<false>,
       .declines = "statistics as outputs"},
  };
  for (Operator& entry : entries) {
    entry.domain = kMicrosoftDomain;
    entry.last_opset = 1;
    entry.runs_on_host = false;
  }
  return entries;
}

}  // namespace graphlease::model
