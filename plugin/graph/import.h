// Reads ONNX Runtime's graphs into engine-neutral ones.

#ifndef GRAPHLEASE_PLUGIN_GRAPH_IMPORT_H_
#define GRAPHLEASE_PLUGIN_GRAPH_IMPORT_H_

#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plugin/graph/supplied_initializers.h"
#include "plugin/ort_api.h"
#include "src/model/ir/graph.h"

namespace graphlease::plugin {

// A graph that is offered for partitioning. The vectors go by node.
struct OfferedGraph {
  // Without inputs, outputs and the bytes of constants.
  model::Graph graph;
  std::string name;
  std::vector<const OrtNode*> nodes;
  // What a node's own subgraphs read from this graph.
  std::vector<std::vector<model::ValueId>> implicit_inputs;
  // The provider that already has the node, or empty.
  std::vector<std::string> providers;
};

// An input's shape as the model declares it.
struct DeclaredInput {
  std::string name;
  bool has_rank = false;
  Dims dims;                         // -1 where free.
  std::vector<std::string> symbols;  // By axis; empty where there is none.
};

absl::StatusOr<std::vector<DeclaredInput>> DeclaredInputs(
    const OrtGraph* graph);
absl::StatusOr<std::vector<DeclaredInput>> DeclaredInputs(const OrtNode* node);

absl::StatusOr<OfferedGraph> ImportOfferedGraph(const OrtGraph* graph);

// Whether `node` is an If or a Loop that is fused together with its bodies.
// ONNX Runtime offers those first, and shows nothing of the graph around the
// node.
absl::StatusOr<bool> TakesItsBodies(const OrtNode* node);

// The nodes behind `fused_node`, with its order of inputs and outputs and with
// copies of the constants. `device_conditions` are those of Partitioner.
absl::StatusOr<model::Graph> ImportFusedGraph(
    const OrtGraph* graph, const OrtNode* fused_node,
    const SuppliedInitializers& supplied,
    const std::set<std::string>& device_conditions);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_GRAPH_IMPORT_H_
