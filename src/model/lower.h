// Turns a graph of supported nodes into unfused steps.

#ifndef GRAPHLEASE_SRC_MODEL_LOWER_H_
#define GRAPHLEASE_SRC_MODEL_LOWER_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "src/model/draft.h"
#include "src/model/graph.h"
#include "src/model/plan.h"
#include "src/model/planner.h"

namespace graphlease::model {

// By ValueId, whether some shape depends on the value's elements.
std::vector<bool> ValuesNeededOnHost(const Graph& graph);

// Fills `draft`, ending with a copy into each output, and returns the outputs'
// types.
absl::StatusOr<std::vector<TensorType>> Lower(
    const Graph& graph, const std::vector<bool>& needed_on_host,
    std::span<const PlanInput> inputs, Draft& draft);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_LOWER_H_
