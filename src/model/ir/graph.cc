#include "src/model/ir/graph.h"

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"

namespace graphlease::model {

absl::Status ValidateGraph(const Graph& graph) {
  std::vector<bool> defined;
  defined.reserve(graph.values.size());
  for (const Value& value : graph.values)
    defined.push_back(value.constant.has_value());

  const auto visit = [&](ValueId id, bool defines) -> absl::Status {
    if (id < 0 || id >= std::ssize(graph.values)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the graph has no value ", id));
    }
    if (defined[id] == defines) {
      return absl::InvalidArgumentError(absl::StrCat(
          "value '", graph.values[id].name,
          defines ? "' is defined twice" : "' is used before it is defined"));
    }
    defined[id] = true;
    return absl::OkStatus();
  };
  for (const ValueId id : graph.inputs) GL_RETURN_IF_ERROR(visit(id, true));
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) GL_RETURN_IF_ERROR(visit(id, false));
    }
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) GL_RETURN_IF_ERROR(visit(id, true));
    }
  }
  for (const ValueId id : graph.outputs) GL_RETURN_IF_ERROR(visit(id, false));
  return absl::OkStatus();
}

std::string DescribeNode(const Node& node) {
  return absl::StrCat(node.op_type, " node '", node.name, "'");
}

}  // namespace graphlease::model
