// Guesses a later subgraph's shapes from those of a model's first subgraph.

#ifndef GRAPHLEASE_SRC_EXECUTOR_AHEAD_KEY_FORECAST_H_
#define GRAPHLEASE_SRC_EXECUTOR_AHEAD_KEY_FORECAST_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "src/executor/plan_key.h"

namespace graphlease::executor {

// A guess may cost time if it is wrong, but never changes a result. Needs a
// lock.
class KeyForecast {
 public:
  // Takes the keys that the two subgraphs had in one run.
  void Note(PlanKeyView first, PlanKeyView later);

  // Empty unless, in the last three runs noted, each number of the later key
  // was a linear function of one number of the first.
  std::optional<PlanKey> Guess(PlanKeyView first) const;

 private:
  struct Run {
    PlanKey first;
    PlanKey later;
  };

  std::optional<int64_t> GuessAt(size_t position, PlanKeyView first) const;

  std::vector<Run> runs_;  // The newest last. All have the same ranks.
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_AHEAD_KEY_FORECAST_H_
