// The plans of one graph, by the shapes of its inputs.

#ifndef GRAPHLEASE_SRC_EXECUTOR_PLAN_CACHE_H_
#define GRAPHLEASE_SRC_EXECUTOR_PLAN_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "src/executor/ahead/background_planner.h"
#include "src/executor/ahead/growth_tracker.h"
#include "src/executor/ahead/key_forecast.h"
#include "src/executor/ahead/plan_bin.h"
#include "src/executor/constant_folder.h"
#include "src/executor/loaded_plan.h"
#include "src/executor/plan_key.h"
#include "src/executor/plan_table.h"
#include "src/executor/weight_store.h"
#include "src/model/planner.h"

namespace graphlease::executor {

struct PlanCacheStats {
  int64_t plans_made = 0;
  // Those among them that another thread made ahead of the call.
  int64_t plans_made_ahead = 0;
  size_t cached_plans = 0;
  // Device memory of the weights that plans share.
  size_t weight_bytes = 0;
};

// Keeps the plans most likely to be used again. Where runs grow their own
// inputs, each plan replaces the one before, and the next few are made in the
// background. Thread-safe, and threads plan side by side.
class PlanCache {
 public:
  // Without a store it needs no GPU, and its plans cannot be run. It always
  // keeps at least one plan.
  PlanCache(model::Planner planner, std::unique_ptr<WeightStore> weights,
            size_t max_plans, const KernelSetup& setup = {},
            size_t max_threads = BackgroundPlanner::DefaultThreads());

  const model::Planner& planner() const { return planner_; }

  // Says that this graph is a later part of the model that begins with that of
  // `first`. Where its shapes follow from those, it is then planned in the
  // background while the first part is. Call it before any Get(), and use
  // neither cache once the other is gone.
  void Follow(PlanCache& first);

  // Takes what Planner::MakePlan() does. Finding a plan allocates nothing,
  // unless the planner has a derivation.
  absl::StatusOr<std::shared_ptr<const LoadedPlan>> Get(
      std::span<const model::PlanInput> inputs);

  // The same, and the plan is kept for good, on top of `max_plans`.
  absl::StatusOr<std::shared_ptr<const LoadedPlan>> Pin(
      std::span<const model::PlanInput> inputs);

  PlanCacheStats stats() const;

 private:
  absl::StatusOr<std::shared_ptr<const LoadedPlan>> FindOrLoad(
      std::span<const model::PlanInput> inputs, bool pin);
  absl::StatusOr<PlanAhead> Make(
      std::span<const model::PlanInput> inputs) const;
  absl::Status Load(PlanAhead made, LoadedPlan& loaded);
  absl::StatusOr<PlanAhead> MakeAhead(PlanKeyView key) const;
  void OrderNext(PlanKeyView key, const Growth& growth);
  // Of the first part, for a key that has no plan.
  void AlertFollowers(PlanKeyView key);
  // Of a later part. The second needs `mutex_`.
  void OrderAlongWith(PlanKeyView first);
  void LearnFrom(PlanKeyView key);

  const model::Planner planner_;
  const KernelSetup setup_;
  const std::unique_ptr<WeightStore> weights_;
  ConstantFolder folder_;
  const std::shared_ptr<PlanBin> bin_ = std::make_shared<PlanBin>();
  const std::shared_ptr<kernels::cudnn::EngineCache> engines_;
  const size_t max_threads_;
  BackgroundPlanner background_;
  std::vector<PlanCache*> followers_;

  mutable std::mutex mutex_;
  PlanTable table_;
  int64_t plans_made_ = 0;
  int64_t plans_made_ahead_ = 0;
  KeyForecast forecast_;
  // The first part's latest new key and the thread that brought it, until this
  // part has run too.
  PlanKey first_key_;
  std::thread::id first_thread_;

  std::mutex growth_mutex_;
  GrowthTracker growth_;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_PLAN_CACHE_H_
