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
#include "src/tensor/data_type.h"

namespace graphlease::executor {

// An input that the plan takes as the sums of its rows.
struct SummedInput {
  int position = 0;
  DataType type = DataType::kInt64;
  // Of the sums. Zero if the plan does not read them.
  size_t bytes = 0;
};

struct LoadedPlan {
  // Never used again for another plan, so it can key a graph.
  int64_t id = 0;
  model::Plan plan;
  std::vector<SummedInput> summed_inputs;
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
