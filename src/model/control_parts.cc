#include "src/model/control_parts.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "src/model/ir/graph.h"
#include "src/model/nesting.h"
#include "src/model/operators/branches.h"
#include "src/model/split/surgery.h"
#include "src/model/stages.h"

namespace graphlease::model {
namespace {

Piece PieceOf(const Graph& graph, const Node& node,
              std::string_view attribute) {
  const Branch& branch = BranchOf(node, attribute);
  Piece piece = {branch.graph};
  piece.graph.inputs.clear();
  for (int i = 0; i < std::ssize(branch.operands); ++i) {
    const ValueId inner = branch.graph.inputs[i];
    const ValueId outer = node.inputs[branch.operands[i]];
    const bool is_declared = i < branch.declared_inputs;
    auto& constant = piece.graph.values[inner].constant;
    if (!is_declared) constant = graph.values[outer].constant;
    if (constant.has_value()) continue;
    piece.graph.inputs.push_back(inner);
    piece.inputs.push_back(IsGiven(node, branch.operands[i]) ? outer
                                                             : kNoValue);
  }
  return piece;
}

ControlPart PartOf(const Graph& graph, const Node& node) {
  if (node.op_type == "Loop")
    return {&node, {PieceOf(graph, node, "body")}, node.outputs};
  return {&node,
          {PieceOf(graph, node, "then_branch"),
           PieceOf(graph, node, "else_branch")},
          node.outputs};
}

class Cutter {
 public:
  explicit Cutter(const Graph& graph)
      : graph_(graph),
        is_wanted_(graph.values.size()),
        is_ready_(graph.values.size()) {
    std::vector<bool> is_control;
    for (const Node& node : graph.nodes) {
      is_control.push_back(HasDeviceControl(node));
      if (!is_control.back()) continue;
      waiting_.push_back(PartOf(graph, node));
      Mark(InputsOf(waiting_.back()), is_wanted_);
    }
    stages_ = FindStages(graph, {.left_out = std::move(is_control)});
    Mark(graph.outputs, is_wanted_);
    Mark(graph.inputs, is_ready_);
  }

  std::vector<ControlPart> Cut() && {
    AddConstants();
    AddReadyControl();
    for (int stage = 0; stage <= std::ranges::max(stages_); ++stage) {
      AddStage(stage);
      AddReadyControl();
    }
    return std::move(parts_);
  }

 private:
  void Add(ControlPart part) {
    Mark(part.outputs, is_ready_);
    parts_.push_back(std::move(part));
  }

  void AddNodes(const std::vector<int>& producers,
                const std::vector<ValueId>& inputs,
                const std::vector<ValueId>& outputs) {
    if (outputs.empty()) return;
    Add({nullptr,
         {{Extract(graph_, producers, inputs, outputs), inputs}},
         outputs});
  }

  // Those that must be tensors like any other, such as a Loop's first state.
  void AddConstants() {
    std::vector<ValueId> constants;
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (is_wanted_[id] && graph_.values[id].constant) constants.push_back(id);
    }
    AddNodes(std::vector<int>(graph_.values.size(), -1), {}, constants);
  }

  void AddReadyControl() {
    std::vector<ControlPart> later;
    for (ControlPart& part : waiting_) {
      if (AllMarked(InputsOf(part), is_ready_)) {
        Add(std::move(part));
      } else {
        later.push_back(std::move(part));
      }
    }
    waiting_ = std::move(later);
  }

  void AddStage(int stage) {
    std::vector<int> producers(graph_.values.size(), -1);
    std::vector<bool> read_here(graph_.values.size());
    std::vector<bool> read_elsewhere = is_wanted_;
    for (int i = 0; i < std::ssize(graph_.nodes); ++i) {
      const Node& node = graph_.nodes[i];
      Mark(node.inputs, stages_[i] == stage ? read_here : read_elsewhere);
      for (const ValueId id : node.outputs) {
        if (id != kNoValue && stages_[i] == stage) producers[id] = i;
      }
    }
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (producers[id] >= 0) {
        if (read_elsewhere[id]) outputs.push_back(id);
      } else if (read_here[id] && !graph_.values[id].constant) {
        inputs.push_back(id);
      }
    }
    AddNodes(producers, inputs, outputs);
  }

  const Graph& graph_;
  std::vector<int> stages_;
  // By ValueId: control flow or the caller reads it, and it has been computed.
  std::vector<bool> is_wanted_;
  std::vector<bool> is_ready_;
  std::vector<ControlPart> waiting_;
  std::vector<ControlPart> parts_;
};

}  // namespace

std::vector<ValueId> InputsOf(const ControlPart& part) {
  std::vector<ValueId> inputs;
  if (part.control != nullptr && part.control->op_type == "If")
    inputs.push_back(part.control->inputs[kIfCondition]);
  for (const Piece& piece : part.pieces)
    inputs.insert(inputs.end(), piece.inputs.begin(), piece.inputs.end());
  return inputs;
}

std::vector<ControlPart> CutAtControlFlow(const Graph& graph) {
  return Cutter(graph).Cut();
}

}  // namespace graphlease::model
