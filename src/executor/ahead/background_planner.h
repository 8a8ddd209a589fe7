// Makes plans on threads of its own, before they are asked for.

#ifndef GRAPHLEASE_SRC_EXECUTOR_AHEAD_BACKGROUND_PLANNER_H_
#define GRAPHLEASE_SRC_EXECUTOR_AHEAD_BACKGROUND_PLANNER_H_

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "src/executor/plan_kernels.h"
#include "src/executor/plan_key.h"
#include "src/model/ir/plan.h"

namespace graphlease::executor {

// All of a LoadedPlan that can be made without CUDA.
struct PlanAhead {
  model::Plan plan;
  std::unique_ptr<PlanKernels> kernels;
  // In the order of `plan.weights`, and null for those yet to be uploaded.
  std::vector<std::shared_ptr<std::byte>> weights;
};

// Threads start with the first orders. They call no CUDA, and end with the
// object, at exit or at unloading, whichever comes first. In a forked child,
// which has none of them, it does nothing. Thread-safe.
class BackgroundPlanner {
 public:
  using Make = std::function<absl::StatusOr<PlanAhead>(PlanKeyView)>;

  // The most orders that are kept, finished or not.
  static constexpr size_t kMaxOrders = 16;
  // An order lapses after this many calls of Take() for other keys.
  static constexpr int kPatience = 32;

  // Half of the processors that the process may use, within a small limit.
  static size_t DefaultThreads();

  // `make` is called on several threads at once.
  BackgroundPlanner(Make make, size_t max_threads);
  ~BackgroundPlanner();

  // Passes over keys that are on order already, or for which there is no room.
  void Order(std::span<const PlanKey> keys);

  // The plan for exactly this key, after a wait if it is being made. Empty if
  // no thread has begun on it, or planning failed.
  std::optional<PlanAhead> Take(PlanKeyView key);

 private:
  class Workshop;

  bool IsForked() const;

  const pid_t process_;
  std::unique_ptr<Workshop> workshop_;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_AHEAD_BACKGROUND_PLANNER_H_
