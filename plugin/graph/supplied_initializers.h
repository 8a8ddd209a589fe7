// The values that SessionOptions::AddInitializer() puts in place of a model's.

#ifndef GRAPHLEASE_PLUGIN_GRAPH_SUPPLIED_INITIALIZERS_H_
#define GRAPHLEASE_PLUGIN_GRAPH_SUPPLIED_INITIALIZERS_H_

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "plugin/ort_api.h"
#include "src/model/ir/graph.h"

namespace graphlease::plugin {

// The graph that a provider is shown has the model's own values, and ONNX
// Runtime has no call that lists the supplied ones. But options refuse a name
// that they hold already, and a session with those options yields the values.
//
// A value in host memory becomes a constant. One in device memory is read where
// it lies, as an input of every run.
class SuppliedInitializers {
 public:
  static absl::StatusOr<SuppliedInitializers> Of(
      const OrtSessionOptions* session_options);

  // Looks up the constants of an offered graph. Those that runs must read stop
  // being constants in it.
  absl::Status Examine(model::Graph& graph);

  bool IsRunInput(const std::string& name) const;

  // Puts the values from host memory in place of the graph's own.
  absl::Status Substitute(model::Graph& graph) const;

 private:
  explicit SuppliedInitializers(OrtPtr<OrtSessionOptions> options)
      : options_(std::move(options)) {}

  OrtPtr<OrtSessionOptions> options_;
  // Empty for a value that runs must read.
  std::map<std::string, std::optional<model::HostTensor>> values_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_GRAPH_SUPPLIED_INITIALIZERS_H_
