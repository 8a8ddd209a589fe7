// Decides which If nodes become part of the plan around them.

#ifndef GRAPHLEASE_SRC_MODEL_NESTING_H_
#define GRAPHLEASE_SRC_MODEL_NESTING_H_

#include <string>
#include <vector>

#include "src/model/ir/graph.h"

namespace graphlease::model {

struct BranchBody {
  std::string attribute;
  // Its inputs are all that it does not compute, constants too.
  Graph graph;
  // For each of those, the value of the node's own graph.
  std::vector<ValueId> sources;
  // Whether that is a constant of the body's own. One from outside can still
  // become an input of each run, if the caller supplies it on the device.
  std::vector<bool> is_own;
};

// Gives an If node its bodies, in the form of operators/branches.h. It returns
// false, and changes nothing, if they are better run as graphs of their own.
// That depends on the bodies alone.
bool NestBranches(std::vector<BranchBody> bodies, Node& node);

// By ValueId, for StageRules::device_only: the conditions that depend on a
// tensor's elements. The host reads such a condition, and not its tensors.
std::vector<bool> FindDeviceConditions(const Graph& graph);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_NESTING_H_
