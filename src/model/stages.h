// Cuts a graph into stages, each of which can be one plan.
//
// A node comes a stage later than a value whose elements or size its shapes
// need, if only a run gives that value. The host reads it between the two.

#ifndef GRAPHLEASE_SRC_MODEL_STAGES_H_
#define GRAPHLEASE_SRC_MODEL_STAGES_H_

#include <span>
#include <vector>

#include "src/model/ir/graph.h"

namespace graphlease::model {

inline constexpr int kNoStage = -1;

struct StageRules {
  // By node. Empty if all are taken, which must then be supported.
  std::vector<bool> left_out;
  // By node, or empty: what its own subgraphs read from this graph.
  std::span<const std::vector<ValueId>> implicit_inputs;
  // Gives the first stage to what the nodes' Operator::prologue_inputs need.
  bool with_prologue = false;
  // By ValueId, or empty: what the device computes although the host could.
  std::vector<bool> device_only;
};

// Each node's earliest stage, or kNoStage if it is left out. A path that leaves
// a stage can only enter a later one, so no cycle arises.
std::vector<int> FindStages(const Graph& graph, const StageRules& rules = {});

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_STAGES_H_
