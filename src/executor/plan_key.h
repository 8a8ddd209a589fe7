// All that a plan depends on, as one row of numbers.

#ifndef GRAPHLEASE_SRC_EXECUTOR_PLAN_KEY_H_
#define GRAPHLEASE_SRC_EXECUTOR_PLAN_KEY_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "src/model/planner.h"

namespace graphlease::executor {

// For each input its rank, its extents, the size of its host value, and that
// value's bytes padded to whole numbers.
using PlanKey = std::vector<int64_t>;
using PlanKeyView = absl::Span<const int64_t>;

// Holds the key of 170 inputs of rank four without allocating.
using PlanKeyBuffer = absl::InlinedVector<int64_t, 1024>;

// Only the values of `host_inputs`, which must be ascending, are part of it.
PlanKeyBuffer KeyOf(std::span<const model::PlanInput> inputs,
                    std::span<const int> host_inputs);

// The values point into `key`.
std::vector<model::PlanInput> InputsOf(PlanKeyView key);

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_PLAN_KEY_H_
