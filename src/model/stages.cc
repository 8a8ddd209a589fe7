#include "src/model/stages.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "src/model/ir/graph.h"
#include "src/model/layers/cuts.h"
#include "src/model/operators/table.h"
#include "src/model/split/summed_inputs.h"
#include "src/model/split/surgery.h"

namespace graphlease::model {
namespace {

struct Origin {
  // How many stages its producer depends on, its own included.
  int stages_behind = 0;
  // The earliest stage that may read it.
  int first_reader = 0;
  // Its elements are the device's to compute.
  bool needs_a_run = false;
};

bool IsTaken(const StageRules& rules, size_t node) {
  return rules.left_out.empty() || !rules.left_out[node];
}

// By node. Empty if no stage would come of it.
std::vector<bool> FindPrologue(const Graph& graph, const StageRules& rules) {
  std::vector<bool> needed(graph.values.size());
  std::vector<bool> prologue(graph.nodes.size());
  bool is_wanted = false;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    prologue[i] = AnyMarked(node.outputs, needed);
    if (prologue[i]) Mark(node.inputs, needed);
    if (!IsTaken(rules, i)) continue;
    is_wanted |= prologue[i];
    for (const int input : FindOperator(node)->prologue_inputs)
      needed[node.inputs[input]] = true;
  }
  // The plan of the rest does not depend on the width of a summed input anyway.
  for (const ValueId id : FindSummedValues(graph)) needed[id] = false;
  const std::vector<int> producers = FindProducers(graph);
  for (size_t i = 0; is_wanted && i < graph.nodes.size(); ++i) {
    for (const ValueId id : graph.nodes[i].inputs) {
      if (prologue[i] && id != kNoValue && needed[id] && producers[id] < 0 &&
          !graph.values[id].constant)
        return prologue;
    }
  }
  return {};
}

void Note(const Node& node, Origin origin, std::vector<Origin>& origins) {
  for (const ValueId id : node.outputs) {
    if (id != kNoValue) origins[id] = origin;
  }
}

int Place(const Graph& graph, const Node& node, int stage,
          std::vector<Origin>& origins) {
  const Operator& entry = *FindOperator(node);
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (node.inputs[i] == kNoValue) continue;
    const Origin& origin = origins[node.inputs[i]];
    const bool is_fetched =
        origin.needs_a_run && std::ranges::count(entry.host_inputs, i) > 0;
    stage = std::max(stage,
                     is_fetched ? origin.stages_behind : origin.first_reader);
  }
  bool needs_a_run = !entry.runs_on_host;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (!ReadsElements(node, i)) continue;
    const Origin& origin = origins[node.inputs[i]];
    // The host can go on from a count, which saves a stage. Any other tensor
    // would bring its arithmetic to the CPU, and its values into a plan's key.
    const Value& value = graph.values[node.inputs[i]];
    const bool is_known_count = origin.stages_behind <= stage &&
                                value.rank == 0 && !IsFloat(value.type.value());
    needs_a_run |= origin.needs_a_run && !is_known_count;
  }
  Note(node,
       {stage + 1, entry.result == Result::kSizedByData ? stage + 1 : stage,
        needs_a_run},
       origins);
  return stage;
}

}  // namespace

std::vector<int> FindStages(const Graph& graph, const StageRules& rules) {
  const std::vector<bool> prologue =
      rules.with_prologue ? FindPrologue(graph, rules) : std::vector<bool>();
  std::vector<Origin> origins(graph.values.size());
  std::vector<int> stages(graph.nodes.size(), kNoStage);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (IsTaken(rules, i)) {
      stages[i] =
          Place(graph, node, prologue.empty() || prologue[i] ? 0 : 1, origins);
      for (const ValueId id : node.outputs) {
        if (id != kNoValue && !rules.device_only.empty())
          origins[id].needs_a_run |= rules.device_only[id];
      }
      continue;
    }
    int behind = 0;
    const auto follow = [&](const std::vector<ValueId>& ids) {
      for (const ValueId id : ids) {
        if (id != kNoValue)
          behind = std::max(behind, origins[id].stages_behind);
      }
    };
    follow(node.inputs);
    if (!rules.implicit_inputs.empty()) follow(rules.implicit_inputs[i]);
    Note(node, {behind, behind}, origins);
  }
  return stages;
}

}  // namespace graphlease::model
