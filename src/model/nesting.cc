#include "src/model/nesting.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "src/model/layers/cuts.h"
#include "src/model/lowerer.h"
#include "src/model/operators/branches.h"
#include "src/model/operators/table.h"
#include "src/model/split/surgery.h"
#include "src/model/stages.h"
#include "src/model/support.h"

namespace graphlease::model {
namespace {

// Only a graph of its own is planned layer by layer, which a decoder needs at
// every token. Beside so many nodes, entering that graph costs little.
constexpr size_t kMaxNodes = 256;
// Only a graph of its own has its constants folded.
constexpr int64_t kMaxUnfoldedElements = 1024;

bool NeedsOwnGraph(const Graph& graph, const Node& node) {
  const Operator& entry = *FindOperator(node);
  if (entry.result != Result::kDetermined || !entry.prologue_inputs.empty())
    return true;
  int64_t elements = 0;
  for (const ValueId id : node.inputs) {
    if (id == kNoValue) continue;
    const auto& constant = graph.values[id].constant;
    if (!constant.has_value()) return false;
    elements += ElementCount(constant->dims);
  }
  return elements > kMaxUnfoldedElements;
}

bool IsOnePlan(const Graph& graph) {
  return (graph.nodes.size() <= kMaxNodes || std::getenv("M_FUSE")) &&
         std::ranges::all_of(CheckSupport(graph), &absl::Status::ok) &&
         std::ranges::none_of(graph.nodes,
                              [&graph](const Node& node) {
                                return NeedsOwnGraph(graph, node);
                              }) &&
         std::ranges::count(
             FindStages(graph, {.device_only = FindDeviceConditions(graph)}),
             1) == 0;
}

int PlaceOf(ValueId id, std::vector<ValueId>& list) {
  const auto place = std::ranges::find(list, id) - list.begin();
  if (place == std::ssize(list)) list.push_back(id);
  return static_cast<int>(place);
}

}  // namespace

bool NestBranches(std::vector<BranchBody> bodies, Node& node) {
  if (node.inputs.size() != 1 || bodies.size() != 2) return false;
  std::vector<ValueId> inputs = node.inputs;
  std::vector<Branch> branches;
  for (BranchBody& body : bodies) {
    if (body.graph.outputs.size() != node.outputs.size() ||
        !IsOnePlan(body.graph))
      return false;
    Branch& branch = branches.emplace_back(std::move(body.graph));
    const std::vector<bool> needed = ValuesNeededOnHost(branch.graph);
    for (const Node& inner : branch.graph.nodes) {
      branch.on_host.push_back(AnyMarked(inner.outputs, needed));
    }
    for (size_t i = 0; i < body.sources.size(); ++i) {
      const ValueId id = branch.graph.inputs[i];
      auto& constant = branch.graph.values[id].constant;
      // The outer graph has the bytes.
      if (constant.has_value()) constant->data = nullptr;
      if (needed[id] && !body.is_own[i]) PlaceOf(body.sources[i], inputs);
    }
  }
  if (inputs.size() > kBranchHostInputs) return false;
  inputs.resize(kBranchHostInputs, node.inputs[0]);
  for (size_t i = 0; i < bodies.size(); ++i) {
    for (const ValueId id : bodies[i].sources)
      branches[i].operands.push_back(PlaceOf(id, inputs));
    node.attributes[bodies[i].attribute] =
        std::make_shared<const Branch>(std::move(branches[i]));
  }
  node.inputs = std::move(inputs);
  return true;
}

std::vector<bool> FindDeviceConditions(const Graph& graph) {
  // By ValueId: it follows from shapes, constants and single integers.
  std::vector<bool> is_light;
  for (const Value& value : graph.values) {
    is_light.push_back(
        value.constant.has_value() ||
        (value.rank == 0 && value.type && !IsFloat(*value.type)));
  }
  std::vector<bool> conditions(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (FindOperator(node) == nullptr) continue;
    bool follows = true;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (ReadsElements(node, i) && !is_light[node.inputs[i]]) follows = false;
    }
    if (node.op_type == "If" && HasInput(node, 0))
      conditions[node.inputs[0]] = !is_light[node.inputs[0]];
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) is_light[id] = follows;
    }
  }
  return conditions;
}

}  // namespace graphlease::model
