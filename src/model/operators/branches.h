// An If whose branches are part of the plan around it. Its condition is known
// when that plan is made, so only one branch is lowered.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_BRANCHES_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_BRANCHES_H_

#include <vector>

#include "src/model/ir/graph.h"

namespace graphlease::model {

// The node's first inputs are those whose values planning reads: the condition,
// and what the branches' shapes depend on. The condition fills spare places.
inline constexpr int kBranchHostInputs = 16;

// The node's attributes `then_branch` and `else_branch`.
struct Branch {
  // Its inputs are all that it does not compute, constants too.
  Graph graph;
  // For each of those, the position among the node's inputs.
  std::vector<int> operands;
  // By node: whether a shape depends on its result.
  std::vector<bool> on_host;
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_BRANCHES_H_
