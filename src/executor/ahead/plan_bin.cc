#include "src/executor/ahead/plan_bin.h"

#include <utility>

namespace graphlease::executor {

std::shared_ptr<LoadedPlan> PlanBin::NewPlan() {
  return {new LoadedPlan, [bin = weak_from_this()](LoadedPlan* loaded) {
            if (const std::shared_ptr<PlanBin> live = bin.lock())
              live->Put(*loaded);
            delete loaded;
          }};
}

void PlanBin::Empty() {
  std::array<PlanAhead, kCapacity> taken;  // Freed once the lock is gone.
  const std::lock_guard lock(mutex_);
  taken.swap(plans_);
  size_ = 0;
}

void PlanBin::Put(LoadedPlan& loaded) noexcept {
  // These are the plan's own, and freeing them calls CUDA.
  for (size_t i = 0; i < loaded.weights.size(); ++i) {
    if (!loaded.plan.weights[i].shared) loaded.weights[i].reset();
  }
  // In a forked child, the lock may be held for good.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock.owns_lock() || size_ == kCapacity) return;
  plans_[size_++] = {std::move(loaded.plan), std::move(loaded.kernels),
                     std::move(loaded.weights)};
}

}  // namespace graphlease::executor
