// Finds the large values that depend on constants alone, such as a dequantized
// weight. Small ones are computed on the host as each plan is made.

#ifndef GRAPHLEASE_SRC_MODEL_SPLIT_FOLDING_H_
#define GRAPHLEASE_SRC_MODEL_SPLIT_FOLDING_H_

#include <cstddef>
#include <map>

#include "src/model/ir/graph.h"

namespace graphlease::model {

struct Fold {
  Graph graph;  // With no inputs, and the value as its one output.
  size_t bytes = 0;
  bool is_vector = false;
};

// Of all the constants, folded or not.
size_t ConstantBytes(const Graph& graph);

// Makes each such value a constant with no bytes, as long as ConstantBytes()
// stays within `max_bytes`. Rewrites then treat it as any other weight.
std::map<ValueId, Fold> FoldConstants(Graph& graph, size_t max_bytes);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_SPLIT_FOLDING_H_
