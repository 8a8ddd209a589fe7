// Takes graphs apart at chosen values.

#ifndef GRAPHLEASE_SRC_MODEL_SPLIT_SURGERY_H_
#define GRAPHLEASE_SRC_MODEL_SPLIT_SURGERY_H_

#include <span>
#include <vector>

#include "src/model/ir/graph.h"

namespace graphlease::model {

// Whether `marks`, which is by ValueId, has any of `ids`.
bool AnyMarked(std::span<const ValueId> ids, const std::vector<bool>& marks);
// The same for all of them. Values that are left out count as marked.
bool AllMarked(std::span<const ValueId> ids, const std::vector<bool>& marks);
void Mark(std::span<const ValueId> ids, std::vector<bool>& marks);

// A graph of the nodes that `outputs` depend on, with its values numbered anew.
// `inputs` has every input that they read, and `producers` is
// FindProducers(graph). Its cost follows the size of the result.
Graph Extract(const Graph& graph, const std::vector<int>& producers,
              std::span<const ValueId> inputs,
              std::span<const ValueId> outputs);

// Leaves only the nodes that `kept` marks, and no node that gives a value of
// `cut`. The caller makes those values inputs or constants. Ids do not change.
void Sever(Graph& graph, const std::vector<bool>& kept,
           const std::vector<bool>& cut);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_SPLIT_SURGERY_H_
