#include "src/executor/plan_cache.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"

namespace graphlease::executor {
namespace {

// Shared by all caches, because one runner serves several.
std::atomic<int64_t> next_plan_id = 0;

void AppendWithSize(std::span<const std::byte> bytes, std::string& key) {
  const size_t size = bytes.size();
  key.append(reinterpret_cast<const char*>(&size), sizeof(size));
  if (size > 0) key.append(reinterpret_cast<const char*>(bytes.data()), size);
}

}  // namespace

PlanCache::PlanCache(model::Planner planner,
                     std::unique_ptr<WeightStore> weights, size_t max_plans,
                     bool allow_cudnn)
    : planner_(std::move(planner)),
      max_plans_(std::max<size_t>(max_plans, 1)),
      allow_cudnn_(allow_cudnn),
      weights_(std::move(weights)) {}

PlanCache::~PlanCache() {
  for (const auto& [key, entry] : by_key_) entry->plan->evicted = true;
}

absl::StatusOr<std::shared_ptr<const LoadedPlan>> PlanCache::Get(
    std::span<const model::PlanInput> inputs) {
  return FindOrLoad(inputs, /*pin=*/false);
}

absl::StatusOr<std::shared_ptr<const LoadedPlan>> PlanCache::Pin(
    std::span<const model::PlanInput> inputs) {
  return FindOrLoad(inputs, /*pin=*/true);
}

PlanCacheStats PlanCache::stats() const {
  const std::lock_guard lock(mutex_);
  return {plans_made_, by_key_.size(), weights_ ? weights_->bytes() : 0};
}

absl::StatusOr<std::shared_ptr<const LoadedPlan>> PlanCache::FindOrLoad(
    std::span<const model::PlanInput> inputs, bool pin) {
  if (inputs.size() != planner_.graph().inputs.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the graph takes ", planner_.graph().inputs.size(),
                     " inputs, and was given ", inputs.size()));
  }
  std::string key = KeyOf(inputs);
  std::list<Entry> evicted;  // Freed once the lock is gone.
  std::unique_lock lock(mutex_);
  auto found = by_key_.find(key);
  if (found != by_key_.end()) return Use(found->second, pin);
  lock.unlock();
  GL_ASSIGN_OR_RETURN(const std::shared_ptr<LoadedPlan> plan, Load(inputs));
  lock.lock();
  // Another thread may have been quicker.
  found = by_key_.find(key);
  if (found != by_key_.end()) return Use(found->second, pin);
  ++plans_made_;
  if (!pin && entries_.size() == max_plans_) {
    evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
    evicted.back().plan->evicted = true;
    by_key_.erase(evicted.back().key);
  }
  entries_.push_front({std::move(key), plan});
  by_key_.emplace(entries_.front().key, entries_.begin());
  return Use(entries_.begin(), pin);
}

std::string PlanCache::KeyOf(std::span<const model::PlanInput> inputs) const {
  constexpr size_t kUsualBytesPerInput = 5 * sizeof(int64_t);
  std::string key;
  key.reserve(inputs.size() * kUsualBytesPerInput);
  for (const model::PlanInput& input : inputs) {
    AppendWithSize(
        std::as_bytes(std::span(input.dims.data(), input.dims.size())), key);
  }
  for (const int position : planner_.host_inputs()) {
    AppendWithSize(inputs[position].value, key);
  }
  return key;
}

std::shared_ptr<const LoadedPlan> PlanCache::Use(
    std::list<Entry>::iterator entry, bool pin) {
  if (!entry->plan->pinned) {
    std::list<Entry>& home = pin ? pinned_ : entries_;
    home.splice(home.begin(), entries_, entry);
    entry->plan->pinned = pin;
  }
  return entry->plan;
}

absl::StatusOr<std::shared_ptr<LoadedPlan>> PlanCache::Load(
    std::span<const model::PlanInput> inputs) {
  auto loaded = std::make_shared<LoadedPlan>();
  GL_ASSIGN_OR_RETURN(loaded->plan, planner_.MakePlan(inputs));
  loaded->id = next_plan_id++;
  loaded->allow_tf32 = planner_.options().use_tf32;
  loaded->allow_cudnn = allow_cudnn_;
  if (!weights_) return loaded;
  for (const model::Weight& weight : loaded->plan.weights) {
    GL_ASSIGN_OR_RETURN(loaded->weights.emplace_back(), weights_->Load(weight));
  }
  return loaded;
}

}  // namespace graphlease::executor
