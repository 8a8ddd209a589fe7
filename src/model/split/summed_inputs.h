// Finds the inputs whose width a plan need not know.
//
// A decoder's attention mask grows at each token, and is read only for its
// shape and for the sum of each row. Given those sums as a mask of one column,
// a plan computes the same, and serves every width.

#ifndef GRAPHLEASE_SRC_MODEL_SPLIT_SUMMED_INPUTS_H_
#define GRAPHLEASE_SRC_MODEL_SPLIT_SUMMED_INPUTS_H_

#include <vector>

#include "src/model/ir/graph.h"

namespace graphlease::model {

// The integer matrices that no node gives, and of which nodes read only the
// sums of the rows and, on the host, the shape. There are none unless some node
// has Operator::prologue_inputs. The graph may have unsupported nodes. An axis
// whose bytes it lacks is taken for the last.
std::vector<ValueId> FindSummedValues(const Graph& graph);

// The positions of those among the inputs, less any whose shape or elements the
// graph itself needs on the host.
std::vector<int> FindSummedInputs(const Graph& graph);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_SPLIT_SUMMED_INPUTS_H_
