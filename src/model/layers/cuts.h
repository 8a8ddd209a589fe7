// Where one layer of a model ends and the next begins.

#ifndef GRAPHLEASE_SRC_MODEL_LAYERS_CUTS_H_
#define GRAPHLEASE_SRC_MODEL_LAYERS_CUTS_H_

#include <vector>

#include "src/model/ir/graph.h"

namespace graphlease::model {

// Indices into Graph::nodes, each after those that it reads from.
using NodeList = std::vector<int>;

// By ValueId, the node that gives the value, or -1.
std::vector<int> FindProducers(const Graph& graph);

// Whether the node reads the elements of its input number `input`.
bool ReadsElements(const Node& node, int input);

// Divides the nodes that the outputs need into lists that read only from
// themselves and earlier ones. That alone makes any division correct.
//
// A list begins where the activations narrow to the results of one node, just
// before another of the graph's inputs is first read. In a decoder, that is the
// residual stream as it enters a layer. Layers that are alike come out in the
// same order, whatever the order of Graph::nodes.
std::vector<NodeList> CutIntoLayers(const Graph& graph);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_LAYERS_CUTS_H_
