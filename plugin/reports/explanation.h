// A session's nodes and plans in full, as JSON. Only `graphlease explain` reads
// it, and the two are shipped together.

#ifndef GRAPHLEASE_PLUGIN_REPORTS_EXPLANATION_H_
#define GRAPHLEASE_PLUGIN_REPORTS_EXPLANATION_H_

#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "plugin/graph/partitioner.h"
#include "plugin/subgraph.h"

namespace graphlease::plugin {

absl::Status WriteExplanation(
    std::span<const std::unique_ptr<Subgraph>> subgraphs,
    std::span<const LeftOutNode> left_out, const std::string& path);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_REPORTS_EXPLANATION_H_
