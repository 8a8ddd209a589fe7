// Runs a fused graph part by part, with the host following its control flow.
//
// Nodes are claimed before their shapes are known. This is the way out when an
// If's branches or a Loop's rounds then turn out to give different shapes.

#ifndef GRAPHLEASE_PLUGIN_GRAPH_STEPWISE_H_
#define GRAPHLEASE_PLUGIN_GRAPH_STEPWISE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "plugin/device/device.h"
#include "plugin/ort_api.h"
#include "plugin/streams/stream_pool.h"
#include "src/executor/plan_cache.h"
#include "src/model/ir/graph.h"
#include "src/model/planner.h"

namespace graphlease::plugin {

// Does nothing before its first run. Thread-safe.
class Stepwise {
 public:
  using MakePlans =
      std::function<absl::StatusOr<std::unique_ptr<executor::PlanCache>>(
          model::Graph)>;

  // `planner` has the graph, and must outlive this.
  Stepwise(const model::Planner& planner, MakePlans make_plans);
  ~Stepwise();

  // Gives the node of `context` its outputs. `inputs` are on the device.
  absl::Status Run(OrtKernelContext* context, Device& device, const Turn& turn,
                   std::span<const model::PlanInput> shapes,
                   std::span<const std::span<const std::byte>> inputs);

 private:
  class Call;
  struct Parts;
  struct Runnable;

  absl::StatusOr<const Parts*> parts();

  const model::Planner& planner_;
  const MakePlans make_plans_;
  std::mutex mutex_;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_GRAPH_STEPWISE_H_
