#include "src/executor/plan_cache.h"

#include <algorithm>
#include <atomic>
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

PlanCache::PlanCache(model::Planner planner, std::shared_ptr<DeviceHeap> heap,
                     size_t max_plans)
    : planner_(std::move(planner)), max_plans_(std::max<size_t>(max_plans, 1)) {
  if (heap != nullptr) weights_.emplace(std::move(heap));
}

PlanCache::~PlanCache() {
  for (const Entry& entry : entries_) entry.plan->evicted = true;
}

absl::StatusOr<std::shared_ptr<const LoadedPlan>> PlanCache::Get(
    std::span<const model::PlanInput> inputs) {
  if (inputs.size() != planner_.graph().inputs.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the graph takes ", planner_.graph().inputs.size(),
                     " inputs, and was given ", inputs.size()));
  }
  SetKey(inputs);
  if (const auto found = by_key_.find(key_); found != by_key_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    return entries_.front().plan;
  }
  GL_ASSIGN_OR_RETURN(std::shared_ptr<LoadedPlan> plan, Load(inputs));
  ++plans_made_;
  if (entries_.size() == max_plans_) {
    entries_.back().plan->evicted = true;
    by_key_.erase(entries_.back().key);
    entries_.pop_back();
  }
  entries_.push_front({key_, plan});
  by_key_.emplace(entries_.front().key, entries_.begin());
  return plan;
}

PlanCacheStats PlanCache::stats() const {
  return {plans_made_, entries_.size(), weights_ ? weights_->bytes() : 0};
}

void PlanCache::SetKey(std::span<const model::PlanInput> inputs) {
  key_.clear();
  for (const model::PlanInput& input : inputs) {
    AppendWithSize(
        std::as_bytes(std::span(input.dims.data(), input.dims.size())), key_);
  }
  for (const int position : planner_.host_inputs()) {
    AppendWithSize(inputs[position].value, key_);
  }
}

absl::StatusOr<std::shared_ptr<LoadedPlan>> PlanCache::Load(
    std::span<const model::PlanInput> inputs) {
  auto loaded = std::make_shared<LoadedPlan>();
  GL_ASSIGN_OR_RETURN(loaded->plan, planner_.MakePlan(inputs));
  loaded->id = next_plan_id++;
  loaded->allow_tf32 = planner_.options().use_tf32;
  if (!weights_) return loaded;
  for (const model::Weight& weight : loaded->plan.weights) {
    GL_ASSIGN_OR_RETURN(loaded->weights.emplace_back(), weights_->Load(weight));
  }
  return loaded;
}

}  // namespace graphlease::executor
