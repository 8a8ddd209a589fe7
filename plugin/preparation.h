// Carries out option `prepare_shapes` while a session is made.

#ifndef GRAPHLEASE_PLUGIN_PREPARATION_H_
#define GRAPHLEASE_PLUGIN_PREPARATION_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "plugin/graph/import.h"
#include "plugin/options/shape_list.h"
#include "plugin/ort_api.h"
#include "plugin/subgraph.h"

namespace graphlease::plugin {

class Preparation {
 public:
  Preparation(std::vector<ShapeRequest> requests, const OrtLogger* logger)
      : requests_(std::move(requests)), logger_(logger) {}

  // Call for each graph on offer. The model's own, which names the inputs,
  // comes after those under control flow.
  void NoteGraph(const OrtGraph* graph);

  // Prepares those of the session's `subgraphs` that are new, once the model's
  // inputs are known. One whose shapes cannot be told gets a warning.
  absl::Status Prepare(std::span<const std::unique_ptr<Subgraph>> subgraphs);

  // The same before a graph is claimed, since one of control flow alone is
  // never compiled. It only warns: an error would make ONNX Runtime drop the
  // claim.
  void PrepareBodies(std::span<const std::unique_ptr<Subgraph>> subgraphs);

 private:
  absl::Status PrepareAll(const ShapeRequest& request,
                          const std::vector<DeclaredInput>& model_inputs,
                          std::span<const std::unique_ptr<Subgraph>> subgraphs);

  const std::vector<ShapeRequest> requests_;
  const OrtLogger* const logger_;
  // A failure waits here, because ONNX Runtime would only log it at the offer.
  std::optional<absl::StatusOr<std::vector<DeclaredInput>>> model_inputs_;
  // Those inside control flow.
  std::set<const Subgraph*> conditional_;
  size_t prepared_ = 0;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_PREPARATION_H_
