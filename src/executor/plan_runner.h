// Runs plans in a Session, with one graph for each plan.

#ifndef GRAPHLEASE_SRC_EXECUTOR_PLAN_RUNNER_H_
#define GRAPHLEASE_SRC_EXECUTOR_PLAN_RUNNER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/session.h"
#include "src/executor/bound_tensors.h"
#include "src/executor/device_heap.h"
#include "src/executor/index_errors.h"
#include "src/executor/loaded_plan.h"
#include "src/executor/memory_budget.h"

namespace graphlease::executor {

// Plans of several graphs may share a runner, and so its scratch. Thread-safe.
class PlanRunner {
 public:
  // Others may wait on `session`. The runner closes it when it ends.
  static absl::StatusOr<std::unique_ptr<PlanRunner>> Create(
      std::shared_ptr<Session> session, DeviceHeap& heap,
      std::shared_ptr<MemoryBudget> budget);

  ~PlanRunner();

  // Queues the plan's work, and keeps its weights alive until that is over.
  // Tensors are bindings, so new addresses only patch the plan's graph. A
  // plan has a graph for each of a few ids; with none, the run is eager.
  absl::Status Run(const std::shared_ptr<const LoadedPlan>& plan,
                   const Tensors& tensors, std::optional<int64_t> graph_id);

  // Records a pinned plan's graph, which serves every id, so that its first
  // Run() only replays. What needs setting up is set up by one eager run on
  // `tensors`, which is over when the call returns.
  absl::Status Prepare(const std::shared_ptr<const LoadedPlan>& plan,
                       const Tensors& tensors);

  // Whether any plan so far could meet an index out of range.
  bool checks_indices() { return index_errors_.in_use(); }

  // Call after a wait. Fails once if an index was out of range since the last
  // call; nothing outside a tensor was touched.
  absl::Status TakeIndexError();

  SessionStats stats() const { return session_->stats(); }
  // The graph of the plan's latest run, if it has one.
  std::optional<GraphInfo> Inspect(
      const std::shared_ptr<const LoadedPlan>& plan);

 private:
  // The graphs of one plan are numbered by the position of their id.
  struct Graphs {
    int64_t NumberFor(int64_t id);

    std::vector<int64_t> ids;
    int64_t latest = 0;
  };

  PlanRunner(std::shared_ptr<Session> session, const cuda::Context& context,
             std::shared_ptr<int32_t> flags,
             std::shared_ptr<MemoryBudget> budget);

  absl::StatusOr<Graphs*> Hold(const std::shared_ptr<const LoadedPlan>& plan);
  absl::Status RetireEvictedPlans();
  absl::Status Bind(const LoadedPlan& plan, const Tensors& tensors);
  absl::Status ChargeScratch(size_t bytes);
  // Calls `use` with the body and its bound arguments.
  template <typename Use>
  absl::Status WithBody(const LoadedPlan& plan, const Use& use);

  const std::shared_ptr<Session> session_;
  const cuda::Context context_;
  const std::shared_ptr<MemoryBudget> budget_;
  IndexErrors index_errors_;

  std::mutex mutex_;
  // All that queued work or a graph may use.
  std::unordered_map<std::shared_ptr<const LoadedPlan>, Graphs> plans_;
  size_t plans_before_sweep_ = 0;
  // Evicted plans that nothing uses. Freeing one takes a while, so each run of
  // a new plan frees one while the GPU works.
  std::vector<std::shared_ptr<const LoadedPlan>> retired_;
  // The most scratch that a plan has needed, which the arena keeps.
  size_t scratch_bytes_ = 0;
  std::vector<MemoryBudget::Charge> scratch_charges_;
  BoundTensors bound_;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_PLAN_RUNNER_H_
