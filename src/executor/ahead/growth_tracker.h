// Notices runs that grow their own next inputs, as a decoder grows its cache.

#ifndef GRAPHLEASE_SRC_EXECUTOR_AHEAD_GROWTH_TRACKER_H_
#define GRAPHLEASE_SRC_EXECUTOR_AHEAD_GROWTH_TRACKER_H_

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "src/executor/plan_key.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/tensor.h"

namespace graphlease::executor {

// A guess, which may cost time if it is wrong but never changes a result.
struct Growth {
  // The run before, whose shapes the sequence has left behind.
  PlanKey outgrown;
  // What each run adds to the key of the one before.
  PlanKey step;

  // Turns a key of the sequence into the next.
  void Advance(PlanKey& key) const;
};

// Follows several sequences at once. Needs a lock.
class GrowthTracker {
 public:
  // Takes each key that had no plan, and the outputs of its new one. Answers
  // from the third run of a sequence on, for as long as the step is the same.
  std::optional<Growth> Note(PlanKeyView key,
                             std::span<const model::TensorType> outputs);

 private:
  struct Run {
    PlanKey key;
    PlanKey step;  // Empty for the first of a sequence.
    std::vector<Dims> outputs;
  };

  std::deque<Run> latest_runs_;  // Of each sequence, the newest first.
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_AHEAD_GROWTH_TRACKER_H_
