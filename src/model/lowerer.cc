#include "src/model/lowerer.h"

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/tensor/data_type.h"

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

}  // namespace

std::vector<bool> ValuesNeededOnHost(const Graph& graph, bool outputs_on_host) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId id : graph.outputs) needed[id] = outputs_on_host;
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

View CopyToOutput(const View& view, int index, const std::string& name,
                  Draft& draft) {
  View output =
      draft.AddBuffer(BufferKind::kOutput, view.type, view.dims, index);
  if (view.count() > 0) draft.steps.push_back({name, MakeCopy(view, output)});
  return output;
}

Lowerer::Lowerer(Graph graph, bool outputs_on_host)
    : graph_(std::move(graph)),
      needed_on_host_(ValuesNeededOnHost(graph_, outputs_on_host)) {
  for (const Node& node : graph_.nodes) {
    rules_.push_back(
        {FindOperator(node)->lower, AnyNeeded(node.outputs, needed_on_host_)});
  }
}

absl::StatusOr<std::vector<View>> Lowerer::LowerNodes(
    std::span<const PlanInput> inputs, Draft& draft) const {
  std::vector<View> values(graph_.values.size());
  draft.buffers.reserve(graph_.values.size());
  draft.steps.reserve(graph_.nodes.size() + graph_.outputs.size());
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    if (const auto& constant = graph_.values[id].constant)
      values[id] = draft.AddHostTensor(*constant, id);
  }
  GL_ASSIGN_OR_RETURN(std::vector<View> bound, BindInputs(inputs, draft));
  for (int i = 0; i < std::ssize(bound); ++i)
    values[graph_.inputs[i]] = std::move(bound[i]);
  for (int node = 0; node < std::ssize(graph_.nodes); ++node)
    GL_RETURN_IF_ERROR(LowerNode(node, values, draft));
  return values;
}

absl::StatusOr<std::vector<TensorType>> Lowerer::LowerGraph(
    std::span<const PlanInput> inputs, Draft& draft) const {
  GL_ASSIGN_OR_RETURN(const std::vector<View> values,
                      LowerNodes(inputs, draft));
  std::vector<TensorType> outputs;
  for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
    const ValueId id = graph_.outputs[i];
    outputs.push_back({values[id].type, values[id].dims});
    CopyToOutput(values[id], i, graph_.values[id].name, draft);
  }
  return outputs;
}

absl::StatusOr<std::vector<View>> Lowerer::BindInputs(
    std::span<const PlanInput> inputs, Draft& draft) const {
  if (inputs.size() != graph_.inputs.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the graph takes ", graph_.inputs.size(), " inputs, not ",
                     inputs.size()));
  }
  std::vector<View> views;
  views.reserve(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const ValueId id = graph_.inputs[i];
    absl::StatusOr<View> view =
        BindInput(graph_.values[id], inputs[i], i, needed_on_host_[id], draft);
    if (!view.ok())
      return Blame(absl::StrCat("input '", graph_.values[id].name, "'"),
                   view.status());
    views.push_back(*std::move(view));
  }
  return views;
}

absl::Status Lowerer::LowerNode(int index, std::vector<View>& values,
                                Draft& draft) const {
  const Node& node = graph_.nodes[index];
  Lowering lowering(draft, node, values, rules_[index].host_only);
  if (const absl::Status status = rules_[index].lower(lowering); !status.ok())
    return Blame(DescribeNode(node), status);
  for (const ValueId id : node.outputs) {
    if (id != kNoValue && values[id].type != graph_.values[id].type) {
      return absl::InvalidArgumentError(absl::StrCat(
          DescribeNode(node), ": it gives '", graph_.values[id].name, "' type ",
          NameOf(values[id].type), ", which is not the type declared"));
    }
  }
  return absl::OkStatus();
}

}  // namespace graphlease::model
