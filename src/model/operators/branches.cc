#include "src/model/operators/branches.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/bodies.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"

namespace graphlease::model {
namespace {

// Gives a view for each of the branch's outputs.
absl::StatusOr<std::vector<View>> LowerBranch(const Branch& branch,
                                              const std::vector<View>& inputs,
                                              Draft& draft) {
  const Graph& graph = branch.graph;
  std::vector<View> values(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    values[graph.inputs[i]] = inputs[i];
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    Lowering inner(draft, node, values, branch.on_host[i]);
    if (const absl::Status status = FindOperator(node)->lower(inner);
        !status.ok()) {
      return absl::Status(status.code(), absl::StrCat(DescribeNode(node), ": ",
                                                      status.message()));
    }
  }
  std::vector<View> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueId id : graph.outputs) outputs.push_back(values[id]);
  return outputs;
}

// Fills the draft of one of a Conditional's bodies.
class BodyBuilder {
 public:
  // What the body reads from outside is added to `operands`.
  BodyBuilder(Lowering& op, Draft& draft, std::vector<View>& operands)
      : op_(op), draft_(draft), operands_(operands) {}

  // `inputs` are those that the branch declares. A body that cannot take these
  // shapes is no error yet, since it may never run.
  absl::StatusOr<std::vector<View>> Lower(const Branch& branch,
                                          std::vector<View> inputs = {}) {
    for (size_t i = inputs.size(); i < branch.operands.size(); ++i)
      inputs.push_back(Import(op_.Input(branch.operands[i])));
    draft_.host_work = op_.draft().host_work;
    auto outputs = LowerBranch(branch, inputs, draft_);
    op_.draft().host_work = draft_.host_work;
    if (!outputs.ok()) return absl::AbortedError(outputs.status().message());
    return outputs;
  }

  View Import(View view) {
    if (view.count() == 0) return draft_.AddScratch(view.type, view.dims);
    view.buffer = Import(view.buffer);
    return view;
  }

  void Export(const View& view, size_t result) {
    const View out = draft_.AddBuffer(BufferKind::kOutput, view.type, view.dims,
                                      static_cast<int>(result));
    draft_.steps.push_back({op_.node().name, MakeCopy(view, out)});
  }

  // Makes the body's steps unconditional, and `views` views of the outer draft.
  void MoveOutside(std::vector<View>& views) {
    Draft& outer = op_.draft();
    std::vector<BufferId> places(draft_.buffers.size(), -1);
    for (const auto& [outside, inside] : ids_) places[inside] = outside;
    for (size_t id = 0; id < places.size(); ++id) {
      if (places[id] >= 0) continue;
      places[id] = static_cast<BufferId>(outer.buffers.size());
      for (View& part : outer.buffers.emplace_back(draft_.buffers[id]).parts)
        part.buffer = places[part.buffer];
    }
    for (Step& step : draft_.steps) {
      for (View* view : Reads(step.operation))
        view->buffer = places[view->buffer];
      for (View* view : Writes(step.operation))
        view->buffer = places[view->buffer];
      outer.steps.push_back(std::move(step));
    }
    for (View& view : views) view.buffer = places[view.buffer];
  }

 private:
  // A weight stays one, so that the body's rewrites can lay it out.
  BufferId Import(BufferId outer) {
    if (const auto known = ids_.find(outer); known != ids_.end())
      return known->second;
    DraftBuffer buffer = op_.draft().buffers[outer];
    if (buffer.kind == BufferKind::kWeight) {
      for (View& part : buffer.parts) part.buffer = Import(part.buffer);
    } else {
      buffer = {BufferKind::kInput, buffer.type, buffer.count,
                static_cast<int>(operands_.size())};
      operands_.push_back(op_.draft().Whole(outer));
    }
    draft_.buffers.push_back(std::move(buffer));
    return ids_[outer] = static_cast<BufferId>(draft_.buffers.size()) - 1;
  }

  Lowering& op_;
  Draft& draft_;
  std::vector<View>& operands_;
  std::map<BufferId, BufferId> ids_;
};

// Sets one of the node's outputs, and gives whether the step must write it.
absl::StatusOr<bool> AddResult(Lowering& op, int output, DataType type,
                               const Dims& dims, Conditional& step) {
  GL_ASSIGN_OR_RETURN(const View result, op.Allocate(type, dims));
  GL_RETURN_IF_ERROR(op.SetOutput(result, output));
  if (result.count() > 0) step.results.push_back(result);
  return result.count() > 0;
}

absl::Status CheckAlike(const View& a, const View& b, const Value& value,
                        const char* when) {
  if (a.type == b.type && a.dims == b.dims) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat(
      "'", value.name, "' is ", NameOf(a.type), FormatDims(a.dims), " or ",
      NameOf(b.type), FormatDims(b.dims), ", depending on the ", when));
}

// Exporters write `and`, `or` and `break` as such an If. Its steps cannot fail,
// and cost less than the choice between them.
bool IsScalarArithmetic(const Draft& branch, const std::vector<View>& outputs) {
  const auto is_scalar = [](const View& view) { return view.count() == 1; };
  return std::ranges::all_of(outputs, is_scalar) &&
         std::ranges::all_of(branch.steps, [&](const Step& step) {
           const auto* map = std::get_if<Elementwise>(&step.operation);
           return map != nullptr && is_scalar(map->out);
         });
}

absl::Status LowerBothBranches(Lowering& op, const View& condition) {
  const Branch& then = BranchOf(op.node(), "then_branch");
  Conditional step = {.flag = condition};
  ConditionalBodies bodies = {std::vector<Draft>(2)};
  BodyBuilder first(op, bodies.drafts[0], step.operands);
  BodyBuilder second(op, bodies.drafts[1], step.operands);
  GL_ASSIGN_OR_RETURN(auto a, first.Lower(then));
  GL_ASSIGN_OR_RETURN(auto b, second.Lower(BranchOf(op.node(), "else_branch")));
  const bool selects = IsScalarArithmetic(bodies.drafts[0], a) &&
                       IsScalarArithmetic(bodies.drafts[1], b);
  if (selects) {
    first.MoveOutside(a);
    second.MoveOutside(b);
  }
  for (int i = 0; i < std::ssize(a); ++i) {
    if (!op.HasOutput(i)) continue;
    GL_RETURN_IF_ERROR(CheckAlike(
        a[i], b[i], then.graph.values[then.graph.outputs[i]], "branch"));
    if (selects) {
      GL_RETURN_IF_ERROR(op.SetOutput(
          op.Map(Opcode::kSelect, a[i].type, {condition, a[i], b[i]}), i));
      continue;
    }
    GL_ASSIGN_OR_RETURN(const bool is_written,
                        AddResult(op, i, a[i].type, a[i].dims, step));
    if (!is_written) continue;
    first.Export(a[i], step.results.size() - 1);
    second.Export(b[i], step.results.size() - 1);
  }
  if (step.results.empty()) return absl::OkStatus();
  step.bodies = std::make_shared<ConditionalBodies>(std::move(bodies));
  return op.Emit(std::move(step)).status();
}

absl::Status LowerIf(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const View condition, op.InputAs(kIfCondition, {}));
  if (!op.IsOnHost(condition)) return LowerBothBranches(op, condition);
  const Branch& branch = BranchOf(
      op.node(),
      op.Element(condition, 0).integer != 0 ? "then_branch" : "else_branch");
  std::vector<View> inputs;
  inputs.reserve(branch.operands.size());
  for (const int operand : branch.operands) inputs.push_back(op.Input(operand));
  GL_ASSIGN_OR_RETURN(const auto outputs,
                      LowerBranch(branch, inputs, op.draft()));
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (op.HasOutput(i)) GL_RETURN_IF_ERROR(op.SetOutput(outputs[i], i));
  }
  return absl::OkStatus();
}

bool IsKnownAs(bool value, const Emitter& emitter, const View& flag) {
  return emitter.IsOnHost(flag) &&
         (emitter.Element(flag, 0).integer != 0) == value;
}

bool ReadsValue(const Graph& graph, ValueId id) {
  return std::ranges::count(graph.outputs, id) > 0 ||
         std::ranges::any_of(graph.nodes, [id](const Node& node) {
           return std::ranges::count(node.inputs, id) > 0;
         });
}

class LoopLowering {
 public:
  explicit LoopLowering(Lowering& op)
      : op_(op),
        body_(BranchOf(op.node(), "body")),
        carried_(body_.declared_inputs - kFirstCarriedInput),
        outputs_(static_cast<int>(op.node().outputs.size())) {}

  absl::Status Lower() {
    GL_RETURN_IF_ERROR(ReadBounds());
    if (step_.max_rounds == 0 || IsKnownAs(false, op_, step_.flag))
      return SkipBody();
    GL_ASSIGN_OR_RETURN(const std::vector<View> inputs, AddStates());
    GL_ASSIGN_OR_RETURN(const auto outputs, builder_.Lower(body_, inputs));
    for (int i = 0; i < carried_; ++i) {
      const View& before = inputs[kFirstCarriedInput + i];
      const View& after = outputs[1 + i];
      const Graph& graph = body_.graph;
      GL_RETURN_IF_ERROR(CheckAlike(
          before, after, graph.values[graph.inputs[kFirstCarriedInput + i]],
          "round"));
      if (before.count() > 0 && !SameElements(before, after))
        builder_.Export(after, draft_.buffers[before.buffer].index);
    }
    GL_RETURN_IF_ERROR(AddScans(outputs));
    GL_RETURN_IF_ERROR(EndRound(outputs[0]));
    step_.bodies = std::make_shared<ConditionalBodies>(std::move(bodies_));
    return op_.Emit(std::move(step_)).status();
  }

 private:
  const View& Initial(int carried) const {
    return op_.Input(body_.operands[kFirstCarriedInput + carried]);
  }

  absl::Status ReadBounds() {
    step_.flag = op_.Scalar(DataType::kBool, 1);
    if (IsGiven(op_.node(), kLoopCondition)) {
      GL_ASSIGN_OR_RETURN(step_.flag, op_.InputAs(kLoopCondition, {}));
    }
    step_.max_rounds = std::numeric_limits<int64_t>::max();
    if (!IsGiven(op_.node(), kLoopCount)) return absl::OkStatus();
    GL_ASSIGN_OR_RETURN(const View count, op_.InputAs(kLoopCount, {}));
    if (op_.IsOnHost(count)) {
      step_.max_rounds = std::max<int64_t>(op_.Element(count, 0).integer, 0);
      return absl::OkStatus();
    }
    device_count_ = count;
    const Term starts = Term(op_, step_.flag) & (Term(op_, count) > 0);
    GL_ASSIGN_OR_RETURN(step_.flag, starts.view());
    return absl::OkStatus();
  }

  absl::Status SkipBody() {
    for (int i = 0; i < carried_; ++i)
      GL_RETURN_IF_ERROR(op_.SetOutput(Initial(i), i));
    for (int i = carried_; i < outputs_; ++i) {
      const Value& row = body_.graph.values[body_.graph.outputs[1 + i]];
      GL_RETURN_IF_ERROR(op_.SetOutput(
          op_.Allocate(row.type.value(), DimsOfEmptyScan(body_, 1 + i)), i));
    }
    return absl::OkStatus();
  }

  // Gives the state as the body reads it.
  View AddState(const View& initial) {
    step_.operands.push_back(initial);
    step_.results.push_back(op_.draft().AddScratch(initial.type, initial.dims));
    return draft_.AddBuffer(BufferKind::kInput, initial.type, initial.dims,
                            static_cast<int>(bodies_.states++));
  }

  // Gives the inputs that the body declares.
  absl::StatusOr<std::vector<View>> AddStates() {
    AddState(step_.flag);
    // No round begins unless the condition holds.
    std::vector<View> inputs = {inner_.Scalar(DataType::kInt64, 0),
                                inner_.Scalar(DataType::kBool, 1)};
    for (int i = 0; i < carried_; ++i) {
      const View initial = Initial(i);
      const bool is_empty = initial.count() == 0;
      inputs.push_back(is_empty ? builder_.Import(initial) : AddState(initial));
      GL_RETURN_IF_ERROR(
          op_.SetOutput(is_empty ? initial : step_.results.back(), i));
    }
    if (device_count_ || outputs_ > carried_ ||
        ReadsValue(body_.graph, body_.graph.inputs[0]))
      round_ = inputs[0] = AddState(op_.Scalar(DataType::kInt64, 0));
    for (int i = 0; i < kFirstCarriedInput; ++i)
      inputs[i] = Reshape(inputs[i], DimsOfScalarInput(body_, i)).value();
    return inputs;
  }

  absl::Status AddScans(const std::vector<View>& outputs) {
    if (outputs_ == carried_) return absl::OkStatus();
    if (!op_.IsOnHost(step_.flag) || outputs[0].count() != 1 ||
        !IsKnownAs(true, inner_, outputs[0]))
      return absl::AbortedError("only a run tells how long its outputs are");
    for (int i = carried_; i < outputs_; ++i) {
      if (!op_.HasOutput(i)) continue;
      const View& row = outputs[1 + i];
      Dims dims = row.dims;
      dims.insert(dims.begin(), step_.max_rounds.value());
      GL_ASSIGN_OR_RETURN(const bool is_written,
                          AddResult(op_, i, row.type, dims, step_));
      if (is_written) builder_.Export(row, step_.results.size() - 1);
    }
    return absl::OkStatus();
  }

  // It comes last, so that the round's number can be updated in place.
  absl::Status EndRound(const View& condition) {
    if (condition.count() != 1 || condition.type != DataType::kBool)
      return absl::AbortedError("its body's condition is not one bool");
    Term goes_on(inner_, Reshape(condition, {}).value());
    if (round_.has_value()) {
      const Term next = Term(inner_, *round_) + 1;
      GL_RETURN_IF_ERROR(next.view().status());
      builder_.Export(*next.view(), bodies_.states - 1);
      if (device_count_.has_value()) {
        goes_on =
            goes_on & (next < Term(inner_, builder_.Import(*device_count_)));
      }
    }
    GL_RETURN_IF_ERROR(goes_on.view().status());
    if (!IsKnownAs(true, inner_, *goes_on.view()))
      builder_.Export(*goes_on.view(), 0);
    return absl::OkStatus();
  }

  Lowering& op_;
  const Branch& body_;
  const int carried_;
  const int outputs_;
  Conditional step_;
  ConditionalBodies bodies_ = {std::vector<Draft>(1)};
  Draft& draft_ = bodies_.drafts[0];
  Emitter inner_{draft_, draft_.steps, op_.node().name};
  BodyBuilder builder_{op_, draft_, step_.operands};
  // The trip count, if the host does not know it.
  std::optional<View> device_count_;
  // The round's number, if anything needs it.
  std::optional<View> round_;
};

absl::Status LowerLoop(Lowering& op) { return LoopLowering(op).Lower(); }

template <size_t kBodies>
absl::Status CheckBodies(const Graph& /*graph*/, const Node& node) {
  if (node.attributes.size() == kBodies) return absl::OkStatus();
  return absl::UnimplementedError("it lacks a body");
}

}  // namespace

const Branch& BranchOf(const Node& node, std::string_view attribute) {
  return **FindAttribute<std::shared_ptr<const Branch>>(node, attribute);
}

Dims DimsOfScalarInput(const Branch& body, int input) {
  const Value& value = body.graph.values[body.graph.inputs[input]];
  return value.rank.value_or(0) == 0 ? Dims() : Dims{1};
}

Dims DimsOfEmptyScan(const Branch& body, int output) {
  Dims dims = {0};
  for (const int64_t extent : body.declared_shapes[output].value_or(Dims()))
    dims.push_back(std::max<int64_t>(extent, 0));
  return dims;
}

std::vector<Operator> BranchOperators() {
  std::vector<int> host_inputs(kBranchHostInputs);
  std::iota(host_inputs.begin(), host_inputs.end(), 0);
  return {{.name = "If",
           .min_inputs = kIfCondition + 1,
           .max_inputs = kVariadic,
           .max_outputs = kVariadic,
           .types = TypeClass::kBool,
           .attributes = {{"else_branch", AttributeKind::kBranch},
                          {"then_branch", AttributeKind::kBranch}},
           .host_inputs = host_inputs,
           .runs_on_host = false,
           .check = CheckBodies<2>,
           .lower = LowerIf},
          {.name = "Loop",
           .min_inputs = kLoopCondition + 1,
           .max_inputs = kVariadic,
           .max_outputs = kVariadic,
           .attributes = {{"body", AttributeKind::kBranch}},
           .host_inputs = host_inputs,
           .runs_on_host = false,
           .check = CheckBodies<1>,
           .lower = LowerLoop}};
}

}  // namespace graphlease::model
