#include "src/model/lower.h"

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/data_type.h"
#include "src/base/status_macros.h"
#include "src/model/draft.h"
#include "src/model/graph.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/plan.h"
#include "src/model/planner.h"
#include "src/model/step.h"
#include "src/model/tensor.h"
#include "src/model/view.h"

namespace graphlease::model {
namespace {

bool AnyNeeded(const std::vector<ValueId>& ids,
               const std::vector<bool>& needed) {
  return std::ranges::any_of(
      ids, [&needed](ValueId id) { return id != kNoValue && needed[id]; });
}

absl::Status Blame(std::string_view subject, const absl::Status& status) {
  return {status.code(),
          absl::StrCat(std::string(subject), ": ", status.message())};
}

absl::StatusOr<View> BindInput(const Value& value, const PlanInput& input,
                               int position, bool on_host, Draft& draft) {
  const DataType type = value.type.value();
  GL_RETURN_IF_ERROR(CheckDims(input.dims));
  if (!on_host)
    return draft.AddBuffer(BufferKind::kInput, type, input.dims, position);
  GL_ASSIGN_OR_RETURN(const HostTensor tensor,
                      MakeHostTensor(type, input.dims, input.value));
  return draft.AddHostTensor(tensor);
}

absl::Status LowerNode(const Graph& graph, const Node& node, bool host_only,
                       std::vector<View>& values, Draft& draft) {
  Lowering lowering(draft, node, values, host_only);
  GL_RETURN_IF_ERROR(FindOperator(node)->lower(lowering));
  for (const ValueId id : node.outputs) {
    if (id != kNoValue && values[id].type != graph.values[id].type) {
      return absl::InvalidArgumentError(absl::StrCat(
          "it gives '", graph.values[id].name, "' type ",
          NameOf(values[id].type), ", which is not the type declared"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<bool> ValuesNeededOnHost(const Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const Operator& entry = *FindOperator(*node);
    const bool result_needed = AnyNeeded(node->outputs, needed);
    for (int i = 0; i < std::ssize(node->inputs); ++i) {
      if (node->inputs[i] == kNoValue || i == entry.shape_only_input) continue;
      if (result_needed || std::ranges::count(entry.host_inputs, i) > 0)
        needed[node->inputs[i]] = true;
    }
  }
  return needed;
}

absl::StatusOr<std::vector<TensorType>> Lower(
    const Graph& graph, const std::vector<bool>& needed_on_host,
    std::span<const PlanInput> inputs, Draft& draft) {
  if (inputs.size() != graph.inputs.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the graph takes ", graph.inputs.size(), " inputs, not ",
                     inputs.size()));
  }
  std::vector<View> values(graph.values.size());
  draft.buffers.reserve(graph.values.size());
  draft.steps.reserve(graph.nodes.size() + graph.outputs.size());
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (const auto& constant = graph.values[id].constant)
      values[id] = draft.AddHostTensor(*constant, id);
  }
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const ValueId id = graph.inputs[i];
    absl::StatusOr<View> view =
        BindInput(graph.values[id], inputs[i], i, needed_on_host[id], draft);
    if (!view.ok())
      return Blame(absl::StrCat("input '", graph.values[id].name, "'"),
                   view.status());
    values[id] = *std::move(view);
  }
  for (const Node& node : graph.nodes) {
    const absl::Status status = LowerNode(
        graph, node, AnyNeeded(node.outputs, needed_on_host), values, draft);
    if (!status.ok()) return Blame(DescribeNode(node), status);
  }
  std::vector<TensorType> outputs;
  for (int i = 0; i < std::ssize(graph.outputs); ++i) {
    const View& view = values[graph.outputs[i]];
    outputs.push_back({view.type, view.dims});
    if (view.count() == 0) continue;
    draft.steps.push_back(
        {graph.values[graph.outputs[i]].name,
         MakeCopy(view, draft.AddBuffer(BufferKind::kOutput, view.type,
                                        view.dims, i))});
  }
  return outputs;
}

}  // namespace graphlease::model
