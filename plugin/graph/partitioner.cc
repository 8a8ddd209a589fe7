#include "plugin/graph/partitioner.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <ranges>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "plugin/graph/control_flow.h"
#include "src/base/status_macros.h"
#include "src/model/nesting.h"
#include "src/model/stages.h"
#include "src/model/support.h"

namespace graphlease::plugin {
namespace {

using model::ValueId;

constexpr size_t kOperatorsInWarning = 20;

// The nodes of each stage that has any.
std::map<int, std::vector<size_t>> GroupNodes(const OfferedGraph& offered,
                                              std::vector<bool> left_out,
                                              std::vector<bool> conditions) {
  const std::vector<int> stages = model::FindStages(
      offered.graph, {std::move(left_out), offered.implicit_inputs,
                      /*with_prologue=*/true, std::move(conditions)});
  std::map<int, std::vector<size_t>> groups;
  for (size_t i = 0; i < stages.size(); ++i) groups[stages[i]].push_back(i);
  groups.erase(model::kNoStage);
  return groups;
}

// ONNX Runtime expands an operator such as SequenceMap after it has offered the
// operator's body, and cannot copy a body that holds a fused node. It offers
// the copy again.
absl::StatusOr<bool> MayBeCopied(const OrtGraph* graph) {
  const OrtNode* parent = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().Graph_GetParentNode(graph, &parent)));
  if (parent == nullptr) return false;
  const char* name = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().Node_GetOperatorType(parent, &name)));
  const char* domain = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().Node_GetDomain(parent, &domain)));
  const std::string_view op_type = name;
  if (*domain == '\0' && op_type != "If" && op_type != "Loop" &&
      op_type != "Scan")
    return true;
  const OrtGraph* outer = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().Node_GetGraph(parent, &outer)));
  return outer != nullptr ? MayBeCopied(outer) : false;
}

std::string FirstOutputName(const model::Graph& graph,
                            const model::Node& node) {
  for (const ValueId id : node.outputs) {
    if (id != model::kNoValue) return graph.values[id].name;
  }
  return node.name;
}

LeftOutNode LeftOut(const OfferedGraph& offered, size_t index,
                    const absl::Status& verdict) {
  const model::Node& node = offered.graph.nodes[index];
  LeftOutNode left = {node.name, node.op_type, std::string(verdict.message())};
  const auto add = [&](const std::vector<ValueId>& ids,
                       std::vector<std::string>& names) {
    for (const ValueId id : ids) {
      if (id != model::kNoValue) names.push_back(offered.graph.values[id].name);
    }
  };
  add(node.inputs, left.inputs);
  add(offered.implicit_inputs[index], left.inputs);
  add(node.outputs, left.outputs);
  return left;
}

// A line for each operator, the most frequent first, with one node's reason.
std::string CountByOperator(const std::vector<const LeftOutNode*>& nodes) {
  std::map<std::string_view, std::vector<const LeftOutNode*>> by_operator;
  for (const LeftOutNode* node : nodes)
    by_operator[node->op_type].push_back(node);
  std::vector<std::vector<const LeftOutNode*>> kinds;
  for (auto& [op_type, kind] : by_operator) kinds.push_back(std::move(kind));
  std::ranges::stable_sort(kinds, std::greater(),
                           [](const auto& kind) { return kind.size(); });
  std::string lines;
  for (const auto& kind : kinds | std::views::take(kOperatorsInWarning)) {
    absl::StrAppend(&lines, "\n  ", kind.size(), " ", kind[0]->op_type,
                    kind.size() == 1 ? " node '" : " nodes, such as '",
                    kind[0]->name, "': ", kind[0]->reason);
  }
  if (kinds.size() > kOperatorsInWarning) {
    absl::StrAppend(&lines, "\n  and ", kinds.size() - kOperatorsInWarning,
                    " more operators");
  }
  return lines;
}

}  // namespace

absl::Status Partitioner::Claim(const OrtGraph* graph,
                                OrtEpGraphSupportInfo* claims) {
  GL_ASSIGN_OR_RETURN(const bool may_be_copied, MayBeCopied(graph));
  if (may_be_copied) return absl::OkStatus();
  const OrtNode* parent = nullptr;
  GL_RETURN_IF_ERROR(FromOrt(Api().Graph_GetParentNode(graph, &parent)));
  if (parent != nullptr) {
    GL_ASSIGN_OR_RETURN(const bool goes_with_parent, TakesItsBodies(parent));
    if (goes_with_parent) return absl::OkStatus();
  } else {
    GL_ASSIGN_OR_RETURN(const auto inputs, DeclaredInputs(graph));
    for (const DeclaredInput& input : inputs) model_inputs_.insert(input.name);
  }
  GL_ASSIGN_OR_RETURN(OfferedGraph offered, ImportOfferedGraph(graph));
  GL_RETURN_IF_ERROR(supplied_->Examine(offered.graph));
  std::vector<absl::Status> verdicts = model::CheckSupport(offered.graph);
  std::vector<bool> unfused;
  for (size_t i = 0; i < verdicts.size(); ++i) {
    const std::string& provider = offered.providers[i];
    // One that passes has its bodies in it, and is fused like any node.
    const bool has_bodies =
        IsControlFlow(offered.graph.nodes[i]) && !verdicts[i].ok();
    if (has_bodies) verdicts[i] = CheckControlFlow(offered, i);
    // On a second offer, the CPU provider has what the first left out.
    if (!provider.empty() && verdicts[i].ok()) {
      verdicts[i] = absl::AlreadyExistsError(
          absl::StrCat(provider, " comes first among the session's providers"));
    }
    unfused.push_back(has_bodies || !verdicts[i].ok());
    if (has_bodies && verdicts[i].ok()) {
      GL_RETURN_IF_ERROR(FromOrt(
          EpApi().EpGraphSupportInfo_AddSingleNode(claims, offered.nodes[i])));
    }
  }
  RecordVerdicts(offered, verdicts);

  const std::vector<bool> conditions =
      model::FindDeviceConditions(offered.graph);
  model::LeaveToDevice(conditions, offered.graph);
  for (size_t id = 0; id < conditions.size(); ++id) {
    if (conditions[id])
      device_conditions_.insert(offered.graph.values[id].name);
  }
  const auto is_supplied = [&](ValueId id) {
    return id != model::kNoValue &&
           supplied_->IsRunInput(offered.graph.values[id].name);
  };
  for (const auto& [stage, members] :
       GroupNodes(offered, std::move(unfused), conditions)) {
    OrtNodeFusionOptions fusion = {};
    fusion.ort_version_supported = ORT_API_VERSION;
    fusion.drop_constant_initializers = true;
    std::vector<const OrtNode*> group;
    for (const size_t i : members) {
      group.push_back(offered.nodes[i]);
      if (std::ranges::any_of(offered.graph.nodes[i].inputs, is_supplied))
        fusion.drop_constant_initializers = false;
    }
    GL_RETURN_IF_ERROR(FromOrt(EpApi().EpGraphSupportInfo_AddNodesToFuse(
        claims, group.data(), group.size(), &fusion)));
  }
  return absl::OkStatus();
}

std::vector<LeftOutNode> Partitioner::left_out() const {
  std::vector<LeftOutNode> nodes;
  nodes.reserve(left_out_.size());
  for (const auto& [key, node] : left_out_) nodes.push_back(node);
  return nodes;
}

void Partitioner::RecordVerdicts(const OfferedGraph& offered,
                                 const std::vector<absl::Status>& verdicts) {
  std::vector<const LeftOutNode*> news;
  for (size_t i = 0; i < verdicts.size(); ++i) {
    const model::Node& node = offered.graph.nodes[i];
    const std::pair key(offered.name, FirstOutputName(offered.graph, node));
    if (verdicts[i].ok() || offered.providers[i] == provider_name_) {
      left_out_.erase(key);
      continue;
    }
    const auto [entry, is_new] =
        left_out_.insert_or_assign(key, LeftOut(offered, i, verdicts[i]));
    if (!is_new) continue;
    Log(logger_, ORT_LOGGING_LEVEL_INFO,
        absl::StrCat("left out ", model::DescribeNode(node), ": ",
                     entry->second.reason));
    news.push_back(&entry->second);
  }
  if (news.empty()) return;
  Log(logger_, ORT_LOGGING_LEVEL_WARNING,
      absl::StrCat("left ", news.size(), " of the ", verdicts.size(),
                   " nodes of graph '", offered.name,
                   "' to other providers:", CountByOperator(news)));
}

}  // namespace graphlease::plugin
