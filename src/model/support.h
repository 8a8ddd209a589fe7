// What a partitioner needs to know before any shape is known.

#ifndef GRAPHLEASE_SRC_MODEL_SUPPORT_H_
#define GRAPHLEASE_SRC_MODEL_SUPPORT_H_

#include <vector>

#include "absl/status/status.h"
#include "src/model/ir/graph.h"

namespace graphlease::model {

// For each node, OK or the reason to leave it to another engine. The accepted
// nodes of one stage (stages.h) can be planned for all shapes that are valid.
// Needs ids in range and nodes in order, but not Graph::inputs or outputs.
std::vector<absl::Status> CheckSupport(const Graph& graph);

// The positions in `graph.inputs`, ascending, of the inputs whose values (and
// not only shapes) a plan depends on. They are part of a plan's cache key.
// Every node of `graph` must be supported.
std::vector<int> HostInputs(const Graph& graph);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_SUPPORT_H_
