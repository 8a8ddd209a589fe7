// The plans of one graph, by the shapes of its inputs.

#ifndef GRAPHLEASE_SRC_EXECUTOR_PLAN_CACHE_H_
#define GRAPHLEASE_SRC_EXECUTOR_PLAN_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "src/executor/device_heap.h"
#include "src/executor/loaded_plan.h"
#include "src/executor/weight_store.h"
#include "src/model/planner.h"

namespace graphlease::executor {

struct PlanCacheStats {
  int64_t plans_made = 0;
  size_t cached_plans = 0;
  // Device memory of the weights that plans share.
  size_t weight_bytes = 0;
};

// Keeps the plans used most recently. Not thread-safe.
class PlanCache {
 public:
  // Without a heap it needs no GPU, and its plans cannot be run. It always
  // keeps at least one plan.
  PlanCache(model::Planner planner, std::shared_ptr<DeviceHeap> heap,
            size_t max_plans);
  ~PlanCache();

  const model::Planner& planner() const { return planner_; }

  // Takes what Planner::MakePlan() does. A hit allocates nothing.
  absl::StatusOr<std::shared_ptr<const LoadedPlan>> Get(
      std::span<const model::PlanInput> inputs);

  PlanCacheStats stats() const;

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<LoadedPlan> plan;
  };

  void SetKey(std::span<const model::PlanInput> inputs);
  absl::StatusOr<std::shared_ptr<LoadedPlan>> Load(
      std::span<const model::PlanInput> inputs);

  const model::Planner planner_;
  const size_t max_plans_;
  std::optional<WeightStore> weights_;
  std::list<Entry> entries_;  // The most recently used comes first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
  std::string key_;
  int64_t plans_made_ = 0;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_PLAN_CACHE_H_
