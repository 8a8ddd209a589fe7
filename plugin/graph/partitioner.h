// Decides which nodes the provider takes, and remembers why it left the rest.

#ifndef GRAPHLEASE_PLUGIN_GRAPH_PARTITIONER_H_
#define GRAPHLEASE_PLUGIN_GRAPH_PARTITIONER_H_

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "plugin/graph/import.h"
#include "plugin/graph/supplied_initializers.h"
#include "plugin/ort_api.h"

namespace graphlease::plugin {

struct LeftOutNode {
  std::string name;
  std::string op_type;
  std::string reason;
  // The names of values. Inputs include what the node's subgraphs read.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

// One for each ONNX Runtime session, which may offer a graph more than once.
class Partitioner {
 public:
  // `supplied` must outlive the partitioner.
  Partitioner(const char* provider_name, SuppliedInitializers* supplied,
              const OrtLogger* logger)
      : provider_name_(provider_name), supplied_(supplied), logger_(logger) {}

  // Claims the supported nodes as a subgraph for each stage, and control flow
  // that is not fused as itself.
  absl::Status Claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims);

  std::vector<LeftOutNode> left_out() const;
  // Empty until the main graph has been offered.
  const std::set<std::string>& model_inputs() const { return model_inputs_; }
  // The names of the conditions that the stages were cut to keep on the device.
  // A stage alone no longer shows where its inputs come from.
  const std::set<std::string>& device_conditions() const {
    return device_conditions_;
  }

 private:
  void RecordVerdicts(const OfferedGraph& offered,
                      const std::vector<absl::Status>& verdicts);

  const char* provider_name_;
  SuppliedInitializers* supplied_;
  const OrtLogger* logger_;
  std::set<std::string> model_inputs_;
  std::set<std::string> device_conditions_;
  // By the names of the graph and of the node's first output, which stay the
  // same when ONNX Runtime replaces a function with its body.
  std::map<std::pair<std::string, std::string>, LeftOutNode> left_out_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_GRAPH_PARTITIONER_H_
