// Decides which If and Loop nodes become part of the plan around them, and who
// decides their conditions.

#ifndef GRAPHLEASE_SRC_MODEL_NESTING_H_
#define GRAPHLEASE_SRC_MODEL_NESTING_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "src/model/ir/graph.h"
#include "src/tensor/dims.h"

namespace graphlease::model {

struct BranchBody {
  std::string attribute;
  // Its inputs are those that it declares, and then all else that it does not
  // compute, constants too.
  Graph graph;
  // For each of the latter, the value of the node's own graph.
  std::vector<ValueId> sources;
  // Whether that is a constant of the body's own. One from outside can still
  // become an input of each run, if the caller supplies it on the device.
  std::vector<bool> is_own;
  // As in Branch.
  std::vector<std::optional<Dims>> declared_shapes;
};

// Gives an If or a Loop its bodies, in the form of operators/branches.h, and
// adds a constant to `values`, which are those of its graph. It returns false,
// and changes nothing, if the bodies are better run as graphs of their own.
// That depends on the node alone.
bool NestBodies(std::vector<BranchBody> bodies, Node& node,
                std::vector<Value>& values);

// By ValueId, for StageRules::device_only: what control flow depends on, if
// the graph computes it from a tensor's elements or it follows from the inputs
// in `varying`. The host reads at most such a value, and never its tensors.
std::vector<bool> FindDeviceConditions(const Graph& graph,
                                       std::span<const ValueId> varying = {});

// Lets the device decide each nested If on one of those `conditions`, unless
// its branches declare different shapes.
void LeaveToDevice(const std::vector<bool>& conditions, Graph& graph);

// Whether the device decides the node's own control flow, or any inside it.
bool HasDeviceControl(const Node& node);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_NESTING_H_
