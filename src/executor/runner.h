// Runs plans in a Session, with one graph for each plan.

#ifndef GRAPHLEASE_SRC_EXECUTOR_RUNNER_H_
#define GRAPHLEASE_SRC_EXECUTOR_RUNNER_H_

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/bindings.h"
#include "graphlease/session.h"
#include "src/executor/device_heap.h"
#include "src/executor/index_errors.h"
#include "src/executor/loaded_plan.h"

namespace graphlease::executor {

// Dense tensors in device memory, in the order of the graph's inputs and
// outputs. An output may overlap inputs, but no other output.
struct Tensors {
  std::vector<std::span<const std::byte>> inputs;
  std::vector<std::span<std::byte>> outputs;
};

// Plans of several graphs may share a runner, and so its scratch. Thread-safe.
class Runner {
 public:
  // Others may wait on `session`. The runner closes it when it ends.
  static absl::StatusOr<std::unique_ptr<Runner>> Create(
      std::shared_ptr<Session> session, DeviceHeap& heap);

  ~Runner();

  // Queues the plan's work, and keeps its weights alive until that is over.
  // Tensors are bindings, so new addresses only patch the plan's graph.
  absl::Status Run(const std::shared_ptr<const LoadedPlan>& plan,
                   const Tensors& tensors, bool use_graph);

  // Call after a wait. Fails once if an index was out of range since the last
  // call; nothing outside a tensor was touched.
  absl::Status TakeIndexError();

  SessionStats stats() const { return session_->stats(); }
  // Empty while the plan has no graph.
  std::optional<GraphInfo> Inspect(const LoadedPlan& plan) const;

 private:
  Runner(std::shared_ptr<Session> session, const cuda::Context& context,
         std::shared_ptr<int32_t> flags);

  absl::Status Hold(const std::shared_ptr<const LoadedPlan>& plan);
  void Bind(const Tensors& tensors);

  const std::shared_ptr<Session> session_;
  const cuda::Context context_;
  IndexErrors index_errors_;

  std::mutex mutex_;
  // All that queued work or a graph may use.
  std::unordered_set<std::shared_ptr<const LoadedPlan>> plans_;
  size_t plans_before_sweep_ = 0;
  // The body's arguments, kept so that a steady run allocates nothing.
  std::vector<In<std::byte>> inputs_;
  std::vector<Out<std::byte>> outputs_;
  std::vector<size_t> overlapping_inputs_;
  std::vector<size_t> overlapping_outputs_;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_RUNNER_H_
