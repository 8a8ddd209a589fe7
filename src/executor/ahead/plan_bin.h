// Where plans wait to be freed off the path of a run.

#ifndef GRAPHLEASE_SRC_EXECUTOR_AHEAD_PLAN_BIN_H_
#define GRAPHLEASE_SRC_EXECUTOR_AHEAD_PLAN_BIN_H_

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>

#include "src/executor/ahead/background_planner.h"
#include "src/executor/loaded_plan.h"

namespace graphlease::executor {

// A plan is a thousand blocks of its maker's heap, and freeing them while that
// thread makes the next costs a sixth of a token's time. Thread-safe.
class PlanBin : public std::enable_shared_from_this<PlanBin> {
 public:
  // A plan that ends in the bin, if that is still there and has room. Its
  // shared weights must have another owner for as long as Empty() is called.
  std::shared_ptr<LoadedPlan> NewPlan();

  // Calls no CUDA.
  void Empty();

 private:
  static constexpr size_t kCapacity = 4;

  void Put(LoadedPlan& loaded) noexcept;

  std::mutex mutex_;
  std::array<PlanAhead, kCapacity> plans_;
  size_t size_ = 0;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_AHEAD_PLAN_BIN_H_
