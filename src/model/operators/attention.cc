// ONNX's operators for transformers: attention and the update of its cache.

#include <cstdint>
#include <limits>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/number.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/attention_core.h"
#include "src/model/operators/indexing.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

constexpr DataType kIndex = DataType::kInt64;
constexpr double kHidden = -std::numeric_limits<double>::infinity();

enum AttentionInput : uint8_t { kMask = 3, kPastKey, kPastValue, kKeyCounts };

absl::Status CheckAttention(const Graph& graph, const Node& node) {
  const auto mode = AttributeOr<int64_t>(node, "qk_matmul_output_mode", 0);
  if (mode < 0 || mode > 3)
    return absl::UnimplementedError("its qk_matmul_output_mode is unknown");
  if (graph.values[node.inputs[2]].type != graph.values[node.inputs[0]].type)
    return absl::UnimplementedError("its values and queries differ in type");
  return absl::OkStatus();
}

// A mask hides the keys that it is too short for, unless it broadcasts.
absl::Status ApplyMask(Lowering& op, AttentionBuilder& attention) {
  View mask = op.Input(kMask);
  const bool is_bool = mask.type == DataType::kBool;
  const int64_t keys = attention.score_dims().back();
  if (mask.rank() > 0 && mask.dims.back() < keys && mask.dims.back() != 1) {
    Dims rest = mask.dims;
    rest.back() = keys - rest.back();
    const View hidden = op.Scalar(mask.type, is_bool ? 0 : kHidden);
    GL_ASSIGN_OR_RETURN(mask,
                        Concatenate(op, {mask, Broadcast(hidden, rest).value()},
                                    mask.rank() - 1));
  }
  return is_bool ? attention.Allow(mask, kHidden) : attention.AddBias(mask);
}

// Hides the keys past each batch's count, and gives the first query's position.
absl::StatusOr<View> ApplyKeyCounts(Lowering& op, AttentionBuilder& attention) {
  const Dims& dims = attention.score_dims();
  GL_ASSIGN_OR_RETURN(const View counts,
                      op.Reshaped(op.Input(kKeyCounts), {dims[0], 1, 1, 1}));
  GL_ASSIGN_OR_RETURN(const View keys, Positions(op, {dims[3]}, 0).view());
  GL_ASSIGN_OR_RETURN(const View filled,
                      op.Map(Opcode::kLess, kIndex, {keys, counts}));
  GL_RETURN_IF_ERROR(attention.Allow(filled, kHidden));
  return op.Map(Opcode::kSub, kIndex,
                {counts, op.Scalar(kIndex, static_cast<double>(dims[2]))});
}

absl::Status LowerAttention(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const View q,
                      SplitHeads(op, op.Input(0), op.Int("q_num_heads", 0)));
  const int64_t kv_heads = op.Int("kv_num_heads", 0);
  GL_ASSIGN_OR_RETURN(View k, SplitHeads(op, op.Input(1), kv_heads));
  GL_ASSIGN_OR_RETURN(View v, SplitHeads(op, op.Input(2), kv_heads));
  const int64_t new_keys = k.dims[2];
  if (op.HasInput(kPastKey) && op.HasInput(kPastValue)) {
    GL_ASSIGN_OR_RETURN(k, Concatenate(op, {op.Input(kPastKey), k}, 2));
    GL_ASSIGN_OR_RETURN(v, Concatenate(op, {op.Input(kPastValue), v}, 2));
  }
  GL_ASSIGN_OR_RETURN(AttentionBuilder attention,
                      AttentionBuilder::Create(op, q, k, v));
  if (op.HasInput(kMask)) GL_RETURN_IF_ERROR(ApplyMask(op, attention));
  View offset = op.Scalar(kIndex, static_cast<double>(k.dims[2] - new_keys));
  if (op.HasInput(kKeyCounts)) {
    GL_ASSIGN_OR_RETURN(offset, ApplyKeyCounts(op, attention));
  }
  GL_RETURN_IF_ERROR(attention.Window(
      offset, op.Int("left_window_size", -1),
      op.Int("is_causal", 0) != 0 ? 0 : op.Int("right_window_size", -1)));

  AttentionBuilder::Stages stages;
  GL_ASSIGN_OR_RETURN(const View out,
                      attention.Finish(op.HasOutput(3) ? &stages : nullptr));
  if (op.HasOutput(1)) GL_RETURN_IF_ERROR(op.SetOutput(k, 1));
  if (op.HasOutput(2)) GL_RETURN_IF_ERROR(op.SetOutput(v, 2));
  if (op.HasOutput(3)) {
    const View& scores = stages[op.Int("qk_matmul_output_mode", 0)];
    GL_RETURN_IF_ERROR(op.SetOutput(op.Cast(scores, q.type), 3));
  }
  return op.SetOutput(op.Input(0).rank() == 3 ? MergeHeads(op, out) : out);
}

absl::Status CheckTensorScatter(const Graph& /*graph*/, const Node& node) {
  return CheckChoice(node, "mode", {"linear", "circular"});
}

absl::Status LowerTensorScatter(Lowering& op) {
  const View& cache = op.Input(0);
  const View& update = op.Input(1);
  GL_ASSIGN_OR_RETURN(const int axis,
                      ResolveAxis(op.Int("axis", -2), cache.rank()));
  Dims fitting = cache.dims;
  if (update.rank() == cache.rank() && update.dims[axis] <= fitting[axis])
    fitting[axis] = update.dims[axis];
  if (axis == 0 || update.dims != fitting) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot write ", FormatDims(update.dims), " into ",
                     FormatDims(cache.dims), " along axis ", axis));
  }
  if (update.count() == 0) return op.SetOutput(cache);

  Term place = Positions(op, update.dims, axis);
  if (op.HasInput(2)) {
    Dims per_batch(cache.rank(), 1);
    per_batch[0] = cache.dims[0];
    place = place + Term(op, op.Reshaped(op.Input(2), per_batch));
    const auto capacity = static_cast<double>(cache.dims[axis]);
    // A negative place must fail the run, not count from the end.
    place = op.Text("mode") == "circular"
                ? Map(Opcode::kModulo, place, capacity)
                : Where(place < 0, capacity, place);
  }
  GL_ASSIGN_OR_RETURN(const View indices, place.view());
  return op.SetOutput(
      op.Emit(Scatter{.data = cache,
                      .indices = Broadcast(indices, update.dims).value(),
                      .updates = update,
                      .axis = axis,
                      .out = op.draft().AddScratch(cache.type, cache.dims)}));
}

}  // namespace

std::vector<Operator> AttentionOperators() {
  using enum AttributeKind;
  return {
      {.name = "Attention",
       .first_opset = 23,
       .min_inputs = 3,
       .max_inputs = 7,
       .max_outputs = 4,
       .types = TypeClass::kComputeFloat,
       .attributes = {{"is_causal"},
                      {"kv_num_heads"},
                      {"left_window_size"},
                      {"q_num_heads"},
                      {"qk_matmul_output_mode"},
                      {"right_window_size"},
                      {"scale", kFloat},
                      {"softcap", kFloat},
                      {"softmax_precision"}},
       .runs_on_host = false,
       .check = CheckAttention,
       .lower = LowerAttention,
       .declines = "values of another type than the queries"},
      {.name = "TensorScatter",
       .first_opset = 24,
       .min_inputs = 2,
       .max_inputs = 3,
       .attributes = {{"axis"}, {"mode", kString}},
       .check = CheckTensorScatter,
       .lower = LowerTensorScatter},
  };
}

}  // namespace graphlease::model
