// One fused node: plans for its inputs' shapes, and runs the plan.

#ifndef GRAPHLEASE_PLUGIN_SUBGRAPH_H_
#define GRAPHLEASE_PLUGIN_SUBGRAPH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/session.h"
#include "plugin/device/device.h"
#include "plugin/lanes.h"
#include "plugin/options.h"
#include "plugin/ort_api.h"
#include "src/executor/plan_cache.h"
#include "src/executor/runner.h"

namespace graphlease::plugin {

struct SubgraphReport {
  std::string name;
  size_t nodes = 0;
  executor::PlanCacheStats plans;
  // Of the latest run, where there are any.
  std::shared_ptr<const executor::LoadedPlan> plan;
  std::optional<GraphInfo> graph;
};

class Subgraph : public OrtNodeComputeInfo {
 public:
  // `device` and `lanes` must outlive every run. The plan-only device has no
  // lanes.
  static absl::StatusOr<std::unique_ptr<Subgraph>> Create(
      const OrtGraph* graph, const OrtNode* fused_node, const Options& options,
      Device* device, Lanes* lanes);

  SubgraphReport Report();

 private:
  Subgraph(std::string name, model::Planner planner,
           std::shared_ptr<executor::DeviceHeap> heap, size_t max_cached_plans,
           Device* device, Lanes* lanes);

  absl::Status Run(OrtKernelContext* context);
  absl::Status ReadInputs(OrtKernelContext* context);
  // Brings to the host the values that shapes depend on.
  absl::Status FetchHostInputs(const Lane* lane);
  absl::Status MakeOutputs(OrtKernelContext* context, const model::Plan& plan);

  const std::string name_;
  Device* const device_;
  Lanes* const lanes_;

  std::mutex mutex_;
  executor::PlanCache plans_;
  std::shared_ptr<const executor::LoadedPlan> latest_plan_;
  std::weak_ptr<Lane> latest_lane_;
  // Kept from run to run, so that a steady one allocates nothing.
  std::vector<model::PlanInput> plan_inputs_;
  std::vector<std::vector<std::byte>> host_values_;
  executor::Tensors tensors_;
  std::vector<const void*> addresses_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_SUBGRAPH_H_
