// Plans one subgraph from shapes alone, so that `graphlease explain` needs no
// tensors and runs nothing.

#ifndef GRAPHLEASE_PLUGIN_REPORTS_PLAN_REQUEST_H_
#define GRAPHLEASE_PLUGIN_REPORTS_PLAN_REQUEST_H_

#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "plugin/subgraph.h"

namespace graphlease::plugin {

// The JSON file at `path` holds the index of a `subgraph`, and for each of its
// `inputs` a `shape` and the `bytes` of a value that shapes depend on. It is
// replaced with the `type` and `shape` of each of the `outputs`, or with the
// planner's `error`.
absl::Status AnswerPlanRequest(
    std::span<const std::unique_ptr<Subgraph>> subgraphs,
    const std::string& path);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_REPORTS_PLAN_REQUEST_H_
