#include "src/model/operators/group_query_attention.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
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
#include "src/model/operators/rotary.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"

namespace graphlease::model {
namespace {

using enum GroupQueryAttention::Input;
constexpr int kKeyAxis = 2;

absl::Status Check(const Graph& graph, const Node& node) {
  const auto has = [&node](int input) { return HasInput(node, input); };
  if (!has(kLastPositions) || !has(kTotalLength) || has(kKey) != has(kValue) ||
      has(kPastKey) != has(kPastValue) ||
      (AttributeOr<int64_t>(node, "do_rotary", 0) != 0 &&
       !(has(kCos) && has(kSin))))
    return absl::UnimplementedError("it lacks an input that it needs");
  for (const int input : {kKey, kValue, kPastKey, kPastValue}) {
    if (has(input) && graph.values[node.inputs[input]].type !=
                          graph.values[node.inputs[kQuery]].type)
      return absl::UnimplementedError(
          "its cache has another type than its queries");
  }
  if (AttributeOr<int64_t>(node, "local_window_size", -1) == 0)
    return absl::UnimplementedError("its window is empty");
  GL_RETURN_IF_ERROR(CheckNumber(node, "causal", {1}));
  GL_RETURN_IF_ERROR(CheckNumber(node, "sliding_window_cache", {0}));
  GL_RETURN_IF_ERROR(CheckChoice(node, "k_quant_type", {"NONE"}));
  return CheckChoice(node, "v_quant_type", {"NONE"});
}

// The new tokens' queries, keys and values, as [batch, heads, length, size].
absl::StatusOr<std::array<View, 3>> NewTokens(Lowering& op) {
  constexpr int64_t kMostHeads = int64_t{1} << 30;
  const int64_t heads = op.Int("num_heads", 0);
  const int64_t kv_heads = op.Int("kv_num_heads", 0);
  if (std::min(heads, kv_heads) < 1 || std::max(heads, kv_heads) > kMostHeads ||
      op.Input(kQuery).rank() != 3)
    return absl::InvalidArgumentError("it needs heads, and queries of rank 3");
  std::array<View, 3> parts;
  if (op.HasInput(kKey)) {
    for (const int i : {kQuery, kKey, kValue}) {
      GL_ASSIGN_OR_RETURN(parts[i], SplitHeads(op, op.Input(i),
                                               i == kQuery ? heads : kv_heads));
    }
  } else {
    GL_ASSIGN_OR_RETURN(const View all,
                        SplitHeads(op, op.Input(kQuery), heads + 2 * kv_heads));
    parts = {Slice(all, 1, 0, heads), Slice(all, 1, heads, kv_heads),
             Slice(all, 1, heads + kv_heads, kv_heads)};
  }
  const Dims& q = parts[kQuery].dims;
  // A layer that reads another's cache brings no keys.
  const int64_t length = parts[kKey].dims[kKeyAxis] == 0 ? 0 : q[kKeyAxis];
  if (parts[kKey].dims != Dims{q[0], kv_heads, length, q[3]} ||
      parts[kValue].dims != parts[kKey].dims) {
    return absl::InvalidArgumentError(
        absl::StrCat("queries ", FormatDims(q), ", keys ",
                     FormatDims(parts[kKey].dims), " and values ",
                     FormatDims(parts[kValue].dims), " do not fit together"));
  }
  for (const auto& [part, weight] :
       {std::pair(kQuery, kQueryNorm), std::pair(kKey, kKeyNorm)}) {
    if (!op.HasInput(weight)) continue;
    View& x = parts[part];
    GL_ASSIGN_OR_RETURN(const View scale, op.InputAs(weight, {x.dims[3]}));
    GL_ASSIGN_OR_RETURN(
        x, op.Emit(
               Norm{.addends = {{x}},
                    .subtract_mean = false,
                    .epsilon = AttributeOr(op.node(), "qk_norm_epsilon", 1e-6F),
                    .scale = scale,
                    .out = op.draft().AddScratch(x.type, x.dims)}));
  }
  return parts;
}

// A cache with room for `total` keys, before the new ones are in it.
absl::StatusOr<View> CacheFor(Lowering& op, int input, const View& entries,
                              int64_t total) {
  View past =
      op.HasInput(input) ? op.Input(input) : Slice(entries, kKeyAxis, 0, 0);
  Dims fitting = entries.dims;
  if (past.rank() == 4) fitting[kKeyAxis] = past.dims[kKeyAxis];
  const int64_t capacity = std::max(total, fitting[kKeyAxis]);
  if (past.dims != fitting ||
      capacity < std::max<int64_t>(entries.dims[kKeyAxis], 1)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot write ", FormatDims(entries.dims), " into a cache of ",
        FormatDims(past.dims), " with a total length of ", total));
  }
  return PadWithZeros(op, past, kKeyAxis, 0, capacity - fitting[kKeyAxis]);
}

// Where each new token goes, as [batch, length]. All of a row that does not fit
// is out of range, so that it fails the run and writes nothing.
Term PlacesOf(Lowering& op, const View& lengths, int64_t tokens,
              int64_t capacity) {
  int64_t most = capacity;
  if (op.Int("do_rotary", 0) != 0 && !op.HasInput(kPositions) &&
      op.Input(kCos).rank() == 2)
    most = std::min(most, op.Input(kCos).dims[0]);
  const Term length(op, InsertAxis(lengths, 1));
  // A first prompt that is shorter than its batch is padded on the right.
  Term place = Max(length - static_cast<double>(tokens), 0);
  if (tokens > 1) place = place + Positions(op, {tokens}, 0);
  return Where((length > 0) & (length <= static_cast<double>(most)), place,
               static_cast<double>(capacity));
}

absl::Status RotateTokens(Lowering& op, View positions, bool is_first_prompt,
                          std::array<View, 3>& tokens) {
  if (op.HasInput(kPositions)) {
    const View& given = op.Input(kPositions);
    const Dims& dims = positions.dims;
    if (given.rank() != 2 || given.dims[0] != dims[0] ||
        given.dims[1] < dims[1]) {
      return absl::InvalidArgumentError(
          absl::StrCat("its positions have shape ", FormatDims(given.dims),
                       " and must have ", FormatDims(dims)));
    }
    GL_ASSIGN_OR_RETURN(positions,
                        is_first_prompt
                            ? (Term(op, Slice(Slice(given, 0, 0, 1), 1, 0, 1)) +
                               Positions(op, dims, 1))
                                  .view()
                            : Slice(given, 1, 0, dims[1]));
  }
  GL_ASSIGN_OR_RETURN(const View cos,
                      LookUpAngles(op, op.Input(kCos), positions));
  GL_ASSIGN_OR_RETURN(const View sin,
                      LookUpAngles(op, op.Input(kSin), positions));
  for (const int i : {kQuery, kKey}) {
    if (tokens[i].count() == 0) continue;
    GL_ASSIGN_OR_RETURN(tokens[i],
                        Rotate(op, tokens[i], cos, sin, cos.dims[2],
                               op.Int("rotary_interleaved", 0) != 0));
  }
  return absl::OkStatus();
}

absl::StatusOr<View> Attend(Lowering& op, const std::array<View, 3>& operands,
                            const View& lengths) {
  const auto& [q, k, v] = operands;
  GL_ASSIGN_OR_RETURN(AttentionBuilder attention,
                      AttentionBuilder::Create(op, q, k, v));
  AttentionExtras extras = {
      .lengths = lengths,
      .window = std::max<int64_t>(op.Int("local_window_size", 0), 0)};
  if (op.HasInput(kSinks)) {
    GL_ASSIGN_OR_RETURN(extras.sinks, op.InputAs(kSinks, {q.dims[1]}));
  } else if (op.Int("smooth_softmax", 0) == 1) {
    extras.sinks = Broadcast(op.Scalar(DataType::kFloat32, 0), {q.dims[1]});
  }
  attention.OverCache(std::move(extras));
  if (op.HasInput(kBias)) {
    View bias = op.Input(kBias);
    if (bias.rank() == 4 && bias.dims[3] < k.dims[kKeyAxis]) {
      GL_ASSIGN_OR_RETURN(
          bias, PadWithZeros(op, bias, 3, 0, k.dims[kKeyAxis] - bias.dims[3]));
    }
    GL_RETURN_IF_ERROR(attention.AddBias(bias));
  }
  GL_ASSIGN_OR_RETURN(const View out, attention.Finish());
  return MergeHeads(op, out);
}

// A rotation, two scatters and attention, which the rewrites fuse for one
// token.
absl::Status Lower(Lowering& op) {
  GL_ASSIGN_OR_RETURN(auto tokens, NewTokens(op));
  GL_ASSIGN_OR_RETURN(const int64_t total, op.IntInput(kTotalLength));
  std::array operands = tokens;
  for (const int i : {kKey, kValue}) {
    GL_ASSIGN_OR_RETURN(operands[i],
                        CacheFor(op, kPastKey + i - kKey, tokens[i], total));
  }
  const int64_t batch = tokens[kQuery].dims[0];
  const int64_t count = tokens[kQuery].dims[kKeyAxis];
  GL_ASSIGN_OR_RETURN(
      const View lengths,
      (Term(op, op.InputAs(kLastPositions, {batch})).As(DataType::kInt32) + 1)
          .view());
  if (tokens[kQuery].count() > 0) {
    GL_ASSIGN_OR_RETURN(
        const View places,
        PlacesOf(op, lengths, count, operands[kKey].dims[kKeyAxis]).view());
    if (op.Int("do_rotary", 0) != 0)
      GL_RETURN_IF_ERROR(RotateTokens(op, places, count == total, tokens));
    operands[kQuery] = tokens[kQuery];
    for (const int i : {kKey, kValue}) {
      if (tokens[i].count() == 0) continue;
      View& cache = operands[i];
      GL_ASSIGN_OR_RETURN(
          cache, op.Emit(Scatter{
                     .data = cache,
                     .indices = Broadcast(InsertAxis(InsertAxis(places, 1), 3),
                                          tokens[i].dims)
                                    .value(),
                     .updates = tokens[i],
                     .axis = kKeyAxis,
                     .out = op.draft().AddScratch(cache.type, cache.dims)}));
    }
  }
  for (const int i : {kKey, kValue}) {
    if (op.HasOutput(i)) GL_RETURN_IF_ERROR(op.SetOutput(operands[i], i));
  }
  return op.SetOutput(Attend(op, operands, lengths));
}

}  // namespace

std::vector<Operator> GroupQueryAttentionOperators() {
  using enum AttributeKind;
  return {{.domain = kMicrosoftDomain,
           .name = GroupQueryAttention::kName,
           .last_opset = 1,
           .max_inputs = kInputCount,
           .max_outputs = 3,
           .types = TypeClass::kComputeFloat,
           .attributes = {{"causal"},
                          {"do_rotary"},
                          {"k_quant_type", kString},
                          {"kv_cache_bit_width"},
                          {"kv_num_heads"},
                          {"local_window_size"},
                          {"num_heads"},
                          {"qk_norm_epsilon", kFloat},
                          {"qk_output"},
                          {"rotary_interleaved"},
                          {"scale", kFloat},
                          {"sliding_window_cache"},
                          {"smooth_softmax"},
                          {"softcap", kFloat},
                          {"v_quant_type", kString}},
           .host_inputs = {kTotalLength},
           .runs_on_host = false,
           .prologue_inputs = {kLastPositions, kTotalLength},
           .check = Check,
           .lower = Lower,
           .declines = "a quantized or sliding cache, `causal=0`, and the "
                       "scores as an output"}};
}

}  // namespace graphlease::model
