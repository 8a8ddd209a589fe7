#include "src/model/support.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/model/lowerer.h"
#include "src/model/operators/table.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {
namespace {

bool IsIn(TypeClass types, DataType type) {
  switch (types) {
    case TypeClass::kBool:
      return type == DataType::kBool;
    case TypeClass::kInteger:
      return type != DataType::kBool && !IsFloat(type);
    case TypeClass::kNumber:
      return type != DataType::kBool;
    case TypeClass::kFloat:
      return IsFloat(type);
    case TypeClass::kComputeFloat:
      return IsComputeFloat(type);
    default:
      return true;
  }
}

absl::Status CheckArity(const Operator& entry, const Node& node) {
  const int64_t inputs = std::ssize(node.inputs);
  const int64_t required =
      entry.max_inputs == kVariadic ? inputs : entry.min_inputs;
  if (inputs < entry.min_inputs || inputs > entry.max_inputs ||
      std::count(node.inputs.begin(), node.inputs.begin() + required,
                 kNoValue) > 0) {
    return absl::UnimplementedError("it has too few or too many inputs");
  }
  if (node.outputs.empty()) return absl::UnimplementedError("it has no output");
  for (int i = entry.max_outputs; i < std::ssize(node.outputs); ++i) {
    if (node.outputs[i] != kNoValue)
      return absl::UnimplementedError(
          absl::StrCat("its output ", i, " is not supported"));
  }
  return absl::OkStatus();
}

absl::Status CheckValues(const Graph& graph, const std::vector<ValueId>& ids) {
  for (const ValueId id : ids) {
    if (id == kNoValue) continue;
    const Value& value = graph.values[id];
    if (!value.type.has_value()) {
      return absl::UnimplementedError(absl::StrCat(
          "'", value.name, "' is not a tensor of a supported type"));
    }
    if (value.rank.value_or(0) > kMaxRank) {
      return absl::UnimplementedError(absl::StrCat(
          "'", value.name, "' has more than ", kMaxRank, " dimensions"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckAttributes(const Operator& entry, const Node& node) {
  for (const auto& [name, value] : node.attributes) {
    const auto spec =
        std::ranges::find(entry.attributes, name, &AttributeSpec::name);
    if (spec == entry.attributes.end() ||
        static_cast<size_t>(spec->kind) != value.index()) {
      return absl::UnimplementedError(
          absl::StrCat("its attribute '", name, "' is not supported"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckNode(const Graph& graph, const Node& node) {
  const Operator* const entry = FindOperator(node);
  if (entry == nullptr)
    return absl::UnimplementedError("the operator is not supported");
  if (node.opset < entry->first_opset || node.opset > entry->last_opset) {
    return absl::UnimplementedError(
        absl::StrCat("opset ", node.opset, " is outside the supported ",
                     entry->first_opset, " to ", entry->last_opset));
  }
  GL_RETURN_IF_ERROR(CheckArity(*entry, node));
  GL_RETURN_IF_ERROR(CheckValues(graph, node.inputs));
  GL_RETURN_IF_ERROR(CheckValues(graph, node.outputs));
  GL_RETURN_IF_ERROR(CheckAttributes(*entry, node));
  if (!node.inputs.empty()) {
    const DataType type = graph.values[node.inputs[0]].type.value();
    if (!IsIn(entry->types, type))
      return absl::UnimplementedError(
          absl::StrCat("type ", NameOf(type), " is not supported"));
  }
  return entry->check == nullptr ? absl::OkStatus() : entry->check(graph, node);
}

}  // namespace

std::vector<absl::Status> CheckSupport(const Graph& graph) {
  std::vector<absl::Status> verdicts;
  verdicts.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes)
    verdicts.push_back(CheckNode(graph, node));
  return verdicts;
}

std::vector<int> HostInputs(const Graph& graph) {
  const std::vector<bool> needed = ValuesNeededOnHost(graph);
  std::vector<int> positions;
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    if (needed[graph.inputs[i]]) positions.push_back(i);
  }
  return positions;
}

}  // namespace graphlease::model
