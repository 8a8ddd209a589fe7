#include "src/executor/plan_table.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <string_view>
#include <utility>

namespace graphlease::executor {
namespace {

// Plans on trial may always have one place in this many.
constexpr size_t kPlacesPerTrial = 8;

}  // namespace

size_t PlanTable::Hash::operator()(PlanKeyView key) const {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(key.data()),
       key.size() * sizeof(int64_t)});
}

PlanTable::PlanTable(size_t max_plans)
    : max_plans_(std::max<size_t>(max_plans, 1)) {}

PlanTable::~PlanTable() {
  for (const auto& [key, entry] : by_key_) entry->plan->evicted = true;
}

PlanTable::Plan PlanTable::Use(PlanKeyView key, bool pin) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  const List::iterator entry = found->second;
  if (pin) entry->plan->pinned = true;
  MoveToFront(entry, entry->plan->pinned ? pinned_ : proven_);
  return entry->plan;
}

PlanTable::Plan PlanTable::Add(PlanKeyView key, Plan plan, bool pin) {
  const bool returns = std::ranges::count(dropped_, Hash()(key)) > 0;
  Plan dropped;
  if (!pin && on_trial_.size() + proven_.size() == max_plans_) {
    List& victims =
        on_trial_.size() > max_plans_ / kPlacesPerTrial ? on_trial_ : proven_;
    dropped = Drop(std::prev(victims.end()));
  }
  plan->pinned = pin;
  List added;
  added.push_back({PlanKey(key.begin(), key.end()), std::move(plan), &added});
  by_key_.emplace(added.front().key, added.begin());
  List& unpinned = returns ? proven_ : on_trial_;
  MoveToFront(added.begin(), pin ? pinned_ : unpinned);
  return dropped;
}

PlanTable::Plan PlanTable::DropIfOnTrial(PlanKeyView key) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end() || found->second->home != &on_trial_) {
    return nullptr;
  }
  return Drop(found->second);
}

void PlanTable::MoveToFront(List::iterator entry, List& home) {
  home.splice(home.begin(), *std::exchange(entry->home, &home), entry);
}

PlanTable::Plan PlanTable::Drop(List::iterator entry) {
  dropped_.push_back(Hash()(entry->key));
  if (dropped_.size() > max_plans_) dropped_.pop_front();
  Plan plan = std::move(entry->plan);
  plan->evicted = true;
  by_key_.erase(entry->key);
  entry->home->erase(entry);
  return plan;
}

}  // namespace graphlease::executor
