// An If or a Loop whose bodies are part of the plan around it.
//
// If the host knows an If's condition when that plan is made, only one branch
// is lowered. Otherwise the node becomes a Conditional. Where its bodies do not
// allow that at the given shapes, lowering fails with kAborted, and whoever
// runs the graph must follow the control flow itself; see
// control_parts.h.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_BRANCHES_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_BRANCHES_H_

#include <optional>
#include <string_view>
#include <vector>

#include "src/model/ir/graph.h"
#include "src/tensor/dims.h"

namespace graphlease::model {

// The node's first inputs only name the values that planning reads: an If's
// condition, unless the device decides, and what the bodies' shapes depend on.
// An empty constant fills the spare places, of which the last is always one.
inline constexpr int kBranchHostInputs = 16;
// ONNX's own inputs follow, with that constant for any that is left out, and
// then what the bodies read from outside.
inline constexpr int kIfCondition = kBranchHostInputs;
inline constexpr int kLoopCount = kBranchHostInputs;
inline constexpr int kLoopCondition = kLoopCount + 1;
// A Loop's body takes the round's number and the condition before its carried
// values.
inline constexpr int kFirstCarriedInput = 2;

// The node's attributes `then_branch` and `else_branch`, or `body`.
struct Branch {
  // Its inputs are those that it declares, and then all else that it does not
  // compute, constants too.
  Graph graph;
  int declared_inputs = 0;
  // For each input, the position among the node's inputs.
  std::vector<int> operands;
  // By node: whether a shape depends on its result.
  std::vector<bool> on_host;
  // By output, with -1 for a free extent. Nothing holds a model to them.
  std::vector<std::optional<Dims>> declared_shapes;
};

const Branch& BranchOf(const Node& node, std::string_view attribute);

// Whether the model gives this one of the node's inputs.
inline bool IsGiven(const Node& node, int input) {
  return node.inputs[input] != node.inputs[kBranchHostInputs - 1];
}

// Of a Loop's body: the dims of the round's number or of the condition.
Dims DimsOfScalarInput(const Branch& body, int input);
// The dims that ONNX Runtime gives a scan output after no rounds.
Dims DimsOfEmptyScan(const Branch& body, int output);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_BRANCHES_H_
