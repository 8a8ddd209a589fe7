// Which plans a cache keeps.

#ifndef GRAPHLEASE_SRC_EXECUTOR_PLAN_TABLE_H_
#define GRAPHLEASE_SRC_EXECUTOR_PLAN_TABLE_H_

#include <cstddef>
#include <deque>
#include <list>
#include <memory>
#include <unordered_map>

#include "src/executor/loaded_plan.h"
#include "src/executor/plan_key.h"

namespace graphlease::executor {

// A plan is on trial until its key is asked for again. Those on trial make room
// for one another, so keys that never repeat leave the rest alone. Needs a
// lock. Calls return the plan that they drop, to be freed without that lock.
class PlanTable {
 public:
  using Plan = std::shared_ptr<LoadedPlan>;

  // Keeps at least one plan. Pinned ones come on top of `max_plans`.
  explicit PlanTable(size_t max_plans);
  ~PlanTable();

  // Null if there is none. With `pin`, the plan is kept for good.
  Plan Use(PlanKeyView key, bool pin);

  // `key` must have no plan yet.
  [[nodiscard]] Plan Add(PlanKeyView key, Plan plan, bool pin);

  [[nodiscard]] Plan DropIfOnTrial(PlanKeyView key);

  bool Has(PlanKeyView key) const { return by_key_.contains(key); }
  size_t size() const { return by_key_.size(); }

 private:
  struct Entry;
  using List = std::list<Entry>;  // The most recently used comes first.
  struct Entry {
    PlanKey key;
    Plan plan;
    List* home = nullptr;
  };
  struct Hash {
    size_t operator()(PlanKeyView key) const;
  };

  static void MoveToFront(List::iterator entry, List& home);
  Plan Drop(List::iterator entry);

  const size_t max_plans_;
  List on_trial_;
  List proven_;
  List pinned_;
  std::unordered_map<PlanKeyView, List::iterator, Hash> by_key_;
  // Hashes of the keys last dropped. One that returns has been asked for again.
  std::deque<size_t> dropped_;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_PLAN_TABLE_H_
