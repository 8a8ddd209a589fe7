// One fused node: plans for its inputs' shapes, and runs the plan.

#ifndef GRAPHLEASE_PLUGIN_SUBGRAPH_H_
#define GRAPHLEASE_PLUGIN_SUBGRAPH_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/session.h"
#include "plugin/device/device.h"
#include "plugin/graph/import.h"
#include "plugin/graph/stepwise.h"
#include "plugin/hardware.h"
#include "plugin/options/options.h"
#include "plugin/ort_api.h"
#include "plugin/streams/stream_pool.h"
#include "src/executor/memory_budget.h"
#include "src/executor/plan_cache.h"
#include "src/executor/plan_runner.h"

namespace graphlease::plugin {

struct SubgraphReport {
  std::string name;
  size_t nodes = 0;
  executor::PlanCacheStats plans;
  // Of the latest run, where there are any.
  std::shared_ptr<const executor::LoadedPlan> plan;
  std::optional<GraphInfo> graph;
};

// Thread-safe.
class Subgraph : public OrtNodeComputeInfo {
 public:
  // `device` and `pool` must outlive every run. The plan-only device has no
  // streams. The subgraph's constants are deducted from `hardware`.
  static absl::StatusOr<std::unique_ptr<Subgraph>> Create(
      const OrtGraph* graph, const OrtNode* fused_node,
      const SuppliedInitializers& supplied,
      const std::set<std::string>& device_conditions, const Options& options,
      Device* device, std::shared_ptr<executor::MemoryBudget> budget,
      StreamPool* pool, Hardware& hardware);

  const std::string& name() const { return name_; }
  const model::Graph& graph() const { return plans_.planner().graph(); }
  const std::vector<DeclaredInput>& inputs() const { return inputs_; }
  // The positions of the inputs whose values shapes depend on.
  const std::vector<int>& host_inputs() const {
    return plans_.planner().host_inputs();
  }

  // The positions of the outputs whose shapes only a run tells.
  const std::vector<int>& sized_outputs() const {
    return plans_.planner().sized_outputs();
  }
  // Of the fused node. graph() has the shapes of those as well.
  size_t output_count() const {
    return graph().outputs.size() - sized_outputs().size();
  }

  // Nothing writes these during a run. No run may have begun.
  void NoteModelInputs(const std::set<std::string>& names);

  // See PlanCache::Follow().
  void Follow(Subgraph& first) { plans_.Follow(first.plans_); }

  // Plans for these shapes and records the graph, for good. No run may have
  // begun. Fails with kAborted if these shapes make it run stepwise.
  absl::Status Prepare(std::span<const model::PlanInput> inputs);

  SubgraphReport Report();

 private:
  Subgraph(std::string name, std::vector<DeclaredInput> inputs,
           model::Planner planner, const Options& options,
           const executor::KernelSetup& setup, Device* device,
           std::unique_ptr<executor::WeightStore> weights, StreamPool* pool,
           Stepwise::MakePlans make_plans);

  // The state of one Compute. Later ones reuse its memory.
  struct Call {
    std::vector<model::PlanInput> inputs;
    std::vector<std::vector<std::byte>> host_values;
    executor::Tensors tensors;
  };

  absl::Status Run(OrtKernelContext* context);
  absl::Status Run(OrtKernelContext* context, Call& call);
  absl::Status RunPlan(OrtKernelContext* context, const Turn& turn,
                       const std::shared_ptr<const executor::LoadedPlan>& plan,
                       executor::Tensors& tensors);
  absl::Status ReadInputs(OrtKernelContext* context, Call& call) const;
  // Brings to the host the values that shapes depend on.
  absl::Status FetchHostInputs(const StreamSession* stream_session,
                               Call& call) const;
  void NoteLatest(std::shared_ptr<const executor::LoadedPlan> plan,
                  const std::shared_ptr<StreamSession>& stream_session);

  const std::string name_;
  const std::vector<DeclaredInput> inputs_;
  std::vector<bool> is_model_input_;
  const bool uses_graphs_;
  Device* const device_;
  StreamPool* const pool_;
  executor::PlanCache plans_;
  Stepwise stepwise_;

  std::mutex spare_calls_mutex_;
  std::list<Call> spare_calls_;

  std::mutex latest_mutex_;
  std::shared_ptr<const executor::LoadedPlan> latest_plan_;
  std::weak_ptr<StreamSession> latest_session_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_SUBGRAPH_H_
