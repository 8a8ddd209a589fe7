#include "src/model/nesting.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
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
constexpr size_t kMaxBranchNodes = 256;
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

bool IsNested(const Node& node, const char* op_type, const char* attribute) {
  return node.op_type == op_type &&
         FindAttribute<std::shared_ptr<const Branch>>(node, attribute) !=
             nullptr;
}

bool IsNestedIf(const Node& node) {
  return IsNested(node, "If", "then_branch");
}

std::span<const ValueId> DeclaredInputs(const BranchBody& body) {
  return std::span(body.graph.inputs)
      .first(body.graph.inputs.size() - body.sources.size());
}

// Also settles who decides the conditions in it.
bool MakeOnePlan(BranchBody& body) {
  Graph& graph = body.graph;
  const auto is_typed = [&graph](ValueId id) {
    return id != kNoValue && graph.values[id].type.has_value();
  };
  if (!std::ranges::all_of(graph.inputs, is_typed) ||
      !std::ranges::all_of(graph.outputs, is_typed) ||
      !std::ranges::all_of(CheckSupport(graph), &absl::Status::ok) ||
      std::ranges::any_of(graph.nodes, [&graph](const Node& node) {
        return NeedsOwnGraph(graph, node);
      }))
    return false;
  std::vector<ValueId> varying(DeclaredInputs(body).begin(),
                               DeclaredInputs(body).end());
  // The host need not wait for a condition that a loop reads from outside.
  for (size_t i = 0; i < body.sources.size() && !DeclaredInputs(body).empty();
       ++i) {
    const ValueId id = graph.inputs[DeclaredInputs(body).size() + i];
    if (graph.values[id].type == DataType::kBool && !body.is_own[i])
      varying.push_back(id);
  }
  const std::vector<bool> conditions = FindDeviceConditions(graph, varying);
  LeaveToDevice(conditions, graph);
  return std::ranges::count(FindStages(graph, {.device_only = conditions}),
                            1) == 0 &&
         !AnyMarked(DeclaredInputs(body), ValuesNeededOnHost(graph));
}

bool SuitsIf(const std::vector<BranchBody>& bodies, const Node& node) {
  return node.inputs.size() == 1 && HasInput(node, 0) && bodies.size() == 2 &&
         std::ranges::all_of(bodies, [&node](const BranchBody& body) {
           return DeclaredInputs(body).empty() &&
                  body.graph.nodes.size() <= kMaxBranchNodes &&
                  body.graph.outputs.size() == node.outputs.size();
         });
}

// Of a Loop whose body fits it. Such outputs have a row from each round.
bool HasScans(const Node& node) {
  return node.outputs.size() + kFirstCarriedInput > node.inputs.size();
}

// The value that `id` is a plain copy of.
ValueId SourceOf(const Graph& graph, const std::vector<int>& producers,
                 ValueId id) {
  while (producers[id] >= 0 && graph.nodes[producers[id]].op_type == "Identity")
    id = graph.nodes[producers[id]].inputs[0];
  return id;
}

bool SuitsLoop(const std::vector<BranchBody>& bodies, const Node& node) {
  if (bodies.size() != 1 || node.inputs.size() < kFirstCarriedInput)
    return false;
  const Graph& graph = bodies[0].graph;
  const size_t carried = node.inputs.size() - kFirstCarriedInput;
  if (DeclaredInputs(bodies[0]).size() != node.inputs.size() ||
      graph.outputs.size() != 1 + node.outputs.size() ||
      node.outputs.size() < carried ||
      std::ranges::count(graph.outputs, kNoValue) > 0)
    return false;
  const std::vector<int> producers = FindProducers(graph);
  for (size_t i = 0; i < carried; ++i) {
    if (!HasInput(node, kFirstCarriedInput + i)) return false;
    // A value that is appended to would never keep its shape.
    const int last =
        producers[SourceOf(graph, producers, graph.outputs[1 + i])];
    if (last >= 0 && graph.nodes[last].op_type == "Concat" &&
        std::ranges::count(graph.nodes[last].inputs,
                           graph.inputs[kFirstCarriedInput + i]) > 0)
      return false;
  }
  const ValueId condition = SourceOf(graph, producers, graph.outputs[0]);
  return !HasScans(node) ||
         (HasInput(node, 0) && (condition == graph.inputs[1] ||
                                graph.values[condition].constant.has_value()));
}

// Adds `id` to the list, unless it is there at `first` or later.
int PlaceOf(ValueId id, std::vector<ValueId>& list, int first) {
  const auto place =
      std::find(list.begin() + first, list.end(), id) - list.begin();
  if (place == std::ssize(list)) list.push_back(id);
  return static_cast<int>(place);
}

// Adds to `host_inputs` what the body's shapes depend on. The first of those is
// left to the node itself.
Branch BranchFrom(BranchBody& body, std::vector<ValueId>& host_inputs) {
  const int declared = static_cast<int>(DeclaredInputs(body).size());
  Branch branch = {.graph = std::move(body.graph),
                   .declared_inputs = declared,
                   .declared_shapes = std::move(body.declared_shapes)};
  const std::vector<bool> needed = ValuesNeededOnHost(branch.graph);
  for (const Node& inner : branch.graph.nodes)
    branch.on_host.push_back(AnyMarked(inner.outputs, needed));
  for (int i = 0; i < declared; ++i)
    branch.operands.push_back(kBranchHostInputs + i);
  for (size_t i = 0; i < body.sources.size(); ++i) {
    const ValueId id = branch.graph.inputs[declared + i];
    auto& constant = branch.graph.values[id].constant;
    // The outer graph has the bytes.
    if (constant.has_value()) constant->data = nullptr;
    if (needed[id] && !body.is_own[i]) PlaceOf(body.sources[i], host_inputs, 1);
  }
  return branch;
}

// The conditions that the node reads, and all that a loop's shapes depend on.
std::vector<ValueId> DecidingInputs(const Graph& graph, const Node& node) {
  const bool has_device_control = HasDeviceControl(node);
  if (!has_device_control && !IsNestedIf(node)) return {};
  std::vector<ValueId> ids(node.inputs.begin(),
                           node.inputs.begin() + kBranchHostInputs);
  if (IsNestedIf(node)) ids.push_back(node.inputs[kIfCondition]);
  std::erase_if(ids, [&](ValueId id) {
    return !has_device_control && graph.values[id].type != DataType::kBool;
  });
  return ids;
}

bool MayBeEqual(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  return !a || !b || std::ranges::equal(*a, *b, [](int64_t x, int64_t y) {
    return x < 0 || y < 0 || x == y;
  });
}

}  // namespace

bool NestBodies(std::vector<BranchBody> bodies, Node& node,
                std::vector<Value>& values) {
  const bool is_loop = node.op_type == "Loop";
  if (!(is_loop ? SuitsLoop(bodies, node) : SuitsIf(bodies, node)) ||
      !std::ranges::all_of(bodies, MakeOnePlan))
    return false;
  std::vector<ValueId> inputs = {kNoValue};
  if (!is_loop) {
    inputs = node.inputs;
  } else if (HasScans(node)) {
    // These two give the length.
    inputs = {node.inputs[0], node.inputs[1]};
  }
  std::vector<Branch> branches;
  branches.reserve(bodies.size());
  for (BranchBody& body : bodies) branches.push_back(BranchFrom(body, inputs));
  if (inputs.size() >= kBranchHostInputs) return false;
  inputs.resize(kBranchHostInputs, kNoValue);
  inputs.insert(inputs.end(), node.inputs.begin(), node.inputs.end());
  std::ranges::replace(inputs, kNoValue, static_cast<ValueId>(values.size()));
  values.push_back({"graphlease:nothing", DataType::kBool, 1,
                    HostTensor{DataType::kBool, {0}}});
  for (size_t i = 0; i < bodies.size(); ++i) {
    for (const ValueId id : bodies[i].sources)
      branches[i].operands.push_back(PlaceOf(id, inputs, kBranchHostInputs));
    node.attributes[bodies[i].attribute] =
        std::make_shared<const Branch>(std::move(branches[i]));
  }
  node.inputs = std::move(inputs);
  return true;
}

std::vector<bool> FindDeviceConditions(const Graph& graph,
                                       std::span<const ValueId> varying) {
  // By ValueId: it follows from shapes, constants and single integers.
  std::vector<bool> is_light;
  for (const Value& value : graph.values) {
    is_light.push_back(
        value.constant.has_value() ||
        (value.rank == 0 && value.type && !IsFloat(*value.type)));
  }
  for (const ValueId id : varying) is_light[id] = false;
  std::vector<bool> is_computed(graph.values.size());
  Mark(varying, is_computed);
  std::vector<bool> conditions(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (FindOperator(node) == nullptr) continue;
    bool follows = FindOperator(node)->runs_on_host;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (ReadsElements(node, i) && !is_light[node.inputs[i]]) follows = false;
    }
    for (const ValueId id : DecidingInputs(graph, node))
      conditions[id] = is_computed[id] && !is_light[id];
    Mark(node.outputs, is_computed);
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) is_light[id] = follows;
    }
  }
  return conditions;
}

void LeaveToDevice(const std::vector<bool>& conditions, Graph& graph) {
  for (Node& node : graph.nodes) {
    if (IsNestedIf(node) && conditions[node.inputs[kIfCondition]] &&
        std::ranges::equal(BranchOf(node, "then_branch").declared_shapes,
                           BranchOf(node, "else_branch").declared_shapes,
                           MayBeEqual))
      node.inputs[0] = node.inputs[kBranchHostInputs - 1];
  }
}

bool HasDeviceControl(const Node& node) {
  const auto is_inside = [&node](const char* attribute) {
    return std::ranges::any_of(BranchOf(node, attribute).graph.nodes,
                               HasDeviceControl);
  };
  if (!IsNestedIf(node)) return IsNested(node, "Loop", "body");
  return !IsGiven(node, 0) || is_inside("then_branch") ||
         is_inside("else_branch");
}

}  // namespace graphlease::model
