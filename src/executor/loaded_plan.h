// A plan with its kernels chosen and its weights on the device.

#ifndef GRAPHLEASE_SRC_EXECUTOR_LOADED_PLAN_H_
#define GRAPHLEASE_SRC_EXECUTOR_LOADED_PLAN_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "src/executor/plan_kernels.h"
#include "src/kernels/cudnn/plan_store.h"
#include "src/model/ir/plan.h"

namespace graphlease::executor {

struct LoadedPlan {
  // Never used again for another plan, so it can key a graph.
  int64_t id = 0;
  model::Plan plan;
  // In the order of `plan.weights`. Empty if the plan was made without a heap.
  std::vector<std::shared_ptr<std::byte>> weights;
  std::unique_ptr<PlanKernels> kernels;
  // Filled as the convolutions are first launched.
  mutable kernels::cudnn::PlanStore cudnn_plans;
  // Asked for ahead of time, and never evicted.
  std::atomic<bool> pinned = false;
  // Set once its cache has dropped it; runners then let go of it too.
  std::atomic<bool> evicted = false;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_LOADED_PLAN_H_
