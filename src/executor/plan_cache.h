// The plans of one graph, by the shapes of its inputs.

#ifndef GRAPHLEASE_SRC_EXECUTOR_PLAN_CACHE_H_
#define GRAPHLEASE_SRC_EXECUTOR_PLAN_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "absl/status/statusor.h"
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

// Keeps the plans used most recently. Thread-safe, and threads plan side by
// side.
class PlanCache {
 public:
  // Without a store it needs no GPU, and its plans cannot be run. It always
  // keeps at least one plan.
  PlanCache(model::Planner planner, std::unique_ptr<WeightStore> weights,
            size_t max_plans, bool allow_cudnn = true);
  ~PlanCache();

  const model::Planner& planner() const { return planner_; }

  // Takes what Planner::MakePlan() does.
  absl::StatusOr<std::shared_ptr<const LoadedPlan>> Get(
      std::span<const model::PlanInput> inputs);

  // The same, and the plan is kept for good, on top of `max_plans`.
  absl::StatusOr<std::shared_ptr<const LoadedPlan>> Pin(
      std::span<const model::PlanInput> inputs);

  PlanCacheStats stats() const;

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<LoadedPlan> plan;
  };

  absl::StatusOr<std::shared_ptr<const LoadedPlan>> FindOrLoad(
      std::span<const model::PlanInput> inputs, bool pin);
  std::string KeyOf(std::span<const model::PlanInput> inputs) const;
  std::shared_ptr<const LoadedPlan> Use(std::list<Entry>::iterator entry,
                                        bool pin);
  absl::StatusOr<std::shared_ptr<LoadedPlan>> Load(
      std::span<const model::PlanInput> inputs);

  const model::Planner planner_;
  const size_t max_plans_;
  const bool allow_cudnn_;
  const std::unique_ptr<WeightStore> weights_;
  mutable std::mutex mutex_;
  std::list<Entry> pinned_;
  std::list<Entry> entries_;  // The most recently used comes first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
  int64_t plans_made_ = 0;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_PLAN_CACHE_H_
