// The attention operators that ONNX Runtime's optimizer puts into a model.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/attention_core.h"
#include "src/model/operators/indexing.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/product.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

constexpr DataType kIndex = DataType::kInt64;
constexpr int kAttentionBias = 5;  // The same input of both operators.

// Queries, keys and values.
using Operands = std::array<View, 3>;

// `bounds` has each batch's end, and then maybe each batch's start.
absl::StatusOr<View> KeysWithin(Lowering& op, const View& bounds,
                                const Dims& scores) {
  const int64_t batch = scores[0];
  if (bounds.dims[0] < batch) {
    return absl::InvalidArgumentError(absl::StrCat(
        "its mask has ", bounds.dims[0], " lengths for a batch of ", batch));
  }
  const auto column = [&](int64_t start) {
    return InsertAxis(Slice(bounds, 0, start, batch), 1);
  };
  GL_ASSIGN_OR_RETURN(const View keys, Positions(op, {scores[3]}, 0).view());
  GL_ASSIGN_OR_RETURN(View before_end,
                      op.Map(Opcode::kLess, kIndex, {keys, column(0)}));
  if (bounds.dims[0] != 2 * batch) return before_end;
  GL_ASSIGN_OR_RETURN(
      const View from_start,
      op.Map(Opcode::kLessOrEqual, kIndex, {column(batch), keys}));
  return op.Map(Opcode::kAnd, DataType::kBool, {before_end, from_start});
}

absl::Status ApplyPadding(Lowering& op, const View& mask,
                          AttentionBuilder& attention) {
  // One value for all of a row's keys masks nothing.
  if (mask.rank() == 2 && mask.dims[1] == 1) return absl::OkStatus();
  GL_ASSIGN_OR_RETURN(
      View allowed,
      mask.rank() == 1
          ? KeysWithin(op, mask, attention.score_dims())
          : op.Map(Opcode::kLess, kIndex, {op.Scalar(kIndex, 0), mask}));
  while (allowed.rank() == 2 || allowed.rank() == 3)
    allowed = InsertAxis(allowed, 1);
  return attention.Allow(
      allowed, AttributeOr(op.node(), "mask_filter_value", -10000.0F));
}

// Sets the first output. `past` of the keys come before the first query.
absl::Status Attend(Lowering& op, const Operands& operands, int mask_input,
                    int64_t past) {
  const auto& [q, k, v] = operands;
  GL_ASSIGN_OR_RETURN(AttentionBuilder attention,
                      AttentionBuilder::Create(op, q, k, v));
  if (op.HasInput(mask_input))
    GL_RETURN_IF_ERROR(ApplyPadding(op, op.Input(mask_input), attention));
  if (op.HasInput(kAttentionBias))
    GL_RETURN_IF_ERROR(attention.AddBias(op.Input(kAttentionBias)));
  if (op.Int("unidirectional", 0) != 0 && q.dims[2] > 1) {
    GL_RETURN_IF_ERROR(
        attention.Window(op.Scalar(kIndex, static_cast<double>(past)), -1, 0));
  }
  GL_ASSIGN_OR_RETURN(const View out, attention.Finish());
  return op.SetOutput(MergeHeads(op, out));
}

// Cuts the last dimension into three of these `widths`.
absl::StatusOr<Operands> CutInThree(const View& x, const Dims& widths) {
  Operands parts;
  int64_t start = 0;
  bool fits = widths.size() == parts.size() && x.rank() > 0;
  for (int i = 0; i < 3 && fits; ++i) {
    fits = widths[i] >= 0 && widths[i] <= x.dims.back() - start;
    if (!fits) break;
    parts[i] = Slice(x, x.rank() - 1, start, widths[i]);
    start += widths[i];
  }
  if (fits && start == x.dims.back()) return parts;
  return absl::InvalidArgumentError(
      absl::StrCat("cannot cut ", FormatDims(x.dims),
                   " into queries, keys and values of ", FormatDims(widths)));
}

absl::Status CheckAttention(const Graph& graph, const Node& node) {
  for (const char* name : {"do_rotary", "past_present_share_buffer"}) {
    if (AttributeOr<int64_t>(node, name, 0) != 0)
      return absl::UnimplementedError(absl::StrCat("it has ", name, " set"));
  }
  if (node.inputs.size() > 3 && node.inputs[3] != kNoValue &&
      graph.values[node.inputs[3]].rank.value_or(4) > 3)
    return absl::UnimplementedError("its mask may have four dimensions");
  return absl::OkStatus();
}

absl::Status LowerAttention(Lowering& op) {
  constexpr int kBias = 2;
  constexpr int kMask = 3;
  constexpr int kPast = 4;
  if (op.Input(0).rank() != 3 || op.Input(1).rank() != 2 ||
      (op.HasInput(kPast) &&
       (op.Input(kPast).rank() != 5 || op.Input(kPast).dims[0] != 2))) {
    return absl::InvalidArgumentError(
        "it needs an input of rank 3, weights of rank 2, and any past as [2, "
        "batch, heads, length, size]");
  }
  GL_ASSIGN_OR_RETURN(View joint, Multiply(op, op.Input(0), op.Input(1), 1));
  if (op.HasInput(kBias)) {
    GL_ASSIGN_OR_RETURN(
        joint, op.Map(Opcode::kAdd, joint.type, {joint, op.Input(kBias)}));
  }
  Dims widths(3, joint.dims.back() / 3);
  if (const auto* given =
          FindAttribute<std::vector<int64_t>>(op.node(), "qkv_hidden_sizes"))
    widths.assign(given->begin(), given->end());
  GL_ASSIGN_OR_RETURN(Operands operands, CutInThree(joint, widths));
  for (View& x : operands) {
    GL_ASSIGN_OR_RETURN(x, SplitHeads(op, x, op.Int("num_heads", 0)));
  }
  if (op.HasInput(kPast) || op.HasOutput(1)) {
    GL_ASSIGN_OR_RETURN(
        View present,
        Concatenate(
            op, {InsertAxis(operands[1], 0), InsertAxis(operands[2], 0)}, 0));
    if (op.HasInput(kPast)) {
      GL_ASSIGN_OR_RETURN(present,
                          Concatenate(op, {op.Input(kPast), present}, 3));
    }
    operands[1] = Select(present, 0, 0);
    operands[2] = Select(present, 0, 1);
    if (op.HasOutput(1)) GL_RETURN_IF_ERROR(op.SetOutput(present, 1));
  }
  return Attend(op, operands, kMask, operands[1].dims[2] - operands[0].dims[2]);
}

// The last of the node's three operands may be packed in one input, as [batch,
// length, heads, operands, size].
absl::StatusOr<View> OperandOf(Lowering& op, int index) {
  int input = index;
  while (!op.HasInput(input)) --input;
  const View& x = op.Input(input);
  if (input == index && x.rank() != 5) return x;
  if (x.rank() != 5 || x.dims[3] != 3 - input) {
    return absl::InvalidArgumentError(
        absl::StrCat("input ", input, " of ", FormatDims(x.dims),
                     " does not hold ", 3 - input, " packed operands"));
  }
  return Permute(Select(x, 3, index - input), {0, 2, 1, 3});
}

absl::Status LowerMultiHeadAttention(Lowering& op) {
  constexpr int kBias = 3;
  constexpr int kMask = 4;
  constexpr int kPastKey = 6;
  Operands operands;
  Dims widths;
  for (int i = 0; i < 3; ++i) {
    GL_ASSIGN_OR_RETURN(const View given, OperandOf(op, i));
    GL_ASSIGN_OR_RETURN(operands[i],
                        SplitHeads(op, given, op.Int("num_heads", 0)));
    widths.push_back(operands[i].dims[1] * operands[i].dims[3]);
  }
  if (op.HasInput(kBias)) {
    GL_ASSIGN_OR_RETURN(const Operands biases,
                        CutInThree(op.Input(kBias), widths));
    for (int i = 0; i < 3; ++i) {
      // What comes split into heads is a cache, and has had its bias.
      if (op.HasInput(i) && op.Input(i).rank() == 4) continue;
      const Term rows(op, MergeHeads(op, operands[i]));
      GL_ASSIGN_OR_RETURN(const View sum, (rows + Term(op, biases[i])).view());
      GL_ASSIGN_OR_RETURN(operands[i],
                          SplitHeads(op, sum, op.Int("num_heads", 0)));
    }
  }
  const int64_t new_keys = operands[1].dims[2];
  for (const int i : {1, 2}) {
    if (const int past = kPastKey + i - 1; op.HasInput(past)) {
      GL_ASSIGN_OR_RETURN(operands[i],
                          Concatenate(op, {op.Input(past), operands[i]}, 2));
    }
    if (op.HasOutput(i)) GL_RETURN_IF_ERROR(op.SetOutput(operands[i], i));
  }
  return Attend(op, operands, kMask, operands[1].dims[2] - new_keys);
}

}  // namespace

std::vector<Operator> MicrosoftAttentionOperators() {
  using enum AttributeKind;
  return {
      {.domain = kMicrosoftDomain,
       .name = "Attention",
       .last_opset = 1,
       .min_inputs = 2,
       .max_inputs = 6,
       .max_outputs = 2,
       .types = TypeClass::kComputeFloat,
       .attributes = {{"do_rotary"},
                      {"mask_filter_value", kFloat},
                      {"num_heads"},
                      {"past_present_share_buffer"},
                      {"qkv_hidden_sizes", kInts},
                      {"scale", kFloat},
                      {"unidirectional"}},
       .runs_on_host = false,
       .check = CheckAttention,
       .lower = LowerAttention,
       .declines = "do_rotary, a shared cache buffer, and a mask of rank 4"},
      {.domain = kMicrosoftDomain,
       .name = "MultiHeadAttention",
       .last_opset = 1,
       .max_inputs = 8,
       .max_outputs = 3,
       .types = TypeClass::kComputeFloat,
       .attributes = {{"mask_filter_value", kFloat},
                      {"num_heads"},
                      {"scale", kFloat},
                      {"unidirectional"}},
       .runs_on_host = false,
       .lower = LowerMultiHeadAttention,
       .declines = "a shared cache buffer, and the scores as an output"},
  };
}

}  // namespace graphlease::model
