// Cuts a graph at the control flow that the device was to decide. The host runs
// these parts one by one, for shapes at which the graph cannot be one plan.

#ifndef GRAPHLEASE_SRC_MODEL_CONTROL_PARTS_H_
#define GRAPHLEASE_SRC_MODEL_CONTROL_PARTS_H_

#include <vector>

#include "src/model/ir/graph.h"

namespace graphlease::model {

// A graph of its own, with the constants that it needs.
struct Piece {
  Graph graph;
  // For its inputs, the values of the whole graph. For those that a Loop's body
  // declares, these are the Loop's own inputs, or kNoValue.
  std::vector<ValueId> inputs;
};

struct ControlPart {
  // The If or the Loop, or null for a run of other nodes.
  const Node* control = nullptr;
  // The two branches, the body, or those nodes.
  std::vector<Piece> pieces;
  // Values of the whole graph, or kNoValue.
  std::vector<ValueId> outputs;
};

// The values of the whole graph that it may read, or kNoValue.
std::vector<ValueId> InputsOf(const ControlPart& part);

// In the order in which they run. They refer to `graph`. Each input of a part
// and each output of the graph is an input of the graph or an output of a part.
std::vector<ControlPart> CutAtControlFlow(const Graph& graph);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_CONTROL_PARTS_H_
