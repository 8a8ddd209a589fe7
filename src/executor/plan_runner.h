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

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/arena.h"
#include "graphlease/session.h"
#include "src/executor/bound_tensors.h"
#include "src/executor/device_heap.h"
#include "src/executor/index_errors.h"
#include "src/executor/loaded_plan.h"
#include "src/executor/memory_budget.h"
#include "src/executor/scratch_account.h"

namespace graphlease::executor {

// Plans of several graphs may share a runner, and so its scratch. Thread-safe.
class PlanRunner final : public MemoryCache {
 public:
  // `session` has its scratch in `arena`, alone. Others may wait on it.
  static absl::StatusOr<std::shared_ptr<PlanRunner>> Create(
      std::shared_ptr<Session> session, Arena arena, DeviceHeap& heap,
      const std::shared_ptr<MemoryBudget>& budget);

  ~PlanRunner() { Close(); }

  // Closes the session and frees its scratch. The plans stay.
  void Close();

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

  // Gives back scratch, and the graphs on it. Pinned plans keep theirs.
  void Reclaim(Pressure pressure) override;

  MemoryBudget& budget() const { return *budget_; }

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
    // The most that a run has taken, launchers' and libraries' included.
    size_t scratch_bytes = 0;
  };

  using Queue = absl::FunctionRef<absl::Status(Graphs&)>;

  PlanRunner(std::shared_ptr<Session> session, Arena arena,
             const cuda::Context& context, std::shared_ptr<int32_t> flags,
             const std::shared_ptr<MemoryBudget>& budget);

  // Binds the tensors and calls `queue` under the lock, and again if scratch
  // was short and room could be made.
  absl::Status QueueWithRoom(const std::shared_ptr<const LoadedPlan>& plan,
                             const Tensors& tensors, Queue queue);

  // The rest need `mutex_`.
  absl::Status QueueOnce(const std::shared_ptr<const LoadedPlan>& plan,
                         const Tensors& tensors, Queue queue);
  bool MayRepeat(const LoadedPlan& plan) const;
  absl::StatusOr<Graphs*> Hold(const std::shared_ptr<const LoadedPlan>& plan);
  absl::Status RetireEvictedPlans();
  void EvictGraphs(const LoadedPlan& plan, const Graphs& graphs);
  void ShrinkScratchTo(size_t bytes);
  void ShrinkScratchAfterEviction();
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
  ScratchAccount scratch_;
  BoundTensors bound_;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_PLAN_RUNNER_H_
