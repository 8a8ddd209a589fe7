#include "src/model/split/summed_inputs.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <ranges>
#include <vector>

#include "src/model/ir/graph.h"
#include "src/model/ir/number.h"
#include "src/model/ir/tensor.h"
#include "src/model/layers/cuts.h"
#include "src/model/lowerer.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/split/surgery.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {
namespace {

bool IsCount(const Value& value) {
  return value.type == DataType::kInt32 || value.type == DataType::kInt64;
}

bool SumsRows(const Graph& graph, const Node& node) {
  if (node.op_type != "ReduceSum") return false;
  auto axes = AttributeOr<std::vector<int64_t>>(node, "axes", {});
  if (HasInput(node, 1)) {
    const std::optional<HostTensor>& given =
        graph.values[node.inputs[1]].constant;
    if (!given || ElementCount(given->dims) != 1) return false;
    if (given->data == nullptr) return true;
    axes = {Load(given->type, given->data.get(), 0).integer};
  }
  return axes.size() == 1 && (axes[0] == 1 || axes[0] == -1);
}

// Sums wrap around, so such a cast may as well come after one.
bool KeepsLowBits(const Graph& graph, const Node& node) {
  if (node.op_type != "Cast") return false;
  const Value& from = graph.values[node.inputs[0]];
  const Value& to = graph.values[node.outputs[0]];
  return IsCount(from) && IsCount(to) && SizeOf(*to.type) <= SizeOf(*from.type);
}

// The node may name it a second time, as an If does its condition.
bool IsHostInput(const Node& node, ValueId id) {
  return std::ranges::any_of(FindOperator(node)->host_inputs, [&](int input) {
    return HasInput(node, input) && node.inputs[input] == id;
  });
}

bool HasPrologue(const Node& node) {
  const Operator* const entry = FindOperator(node);
  return entry != nullptr && !entry->prologue_inputs.empty();
}

}  // namespace

std::vector<ValueId> FindSummedValues(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes, HasPrologue)) return {};
  // By ValueId, as are the next two.
  const std::vector<int> producers = FindProducers(graph);
  std::vector<bool> read_on_device(graph.values.size());
  Mark(graph.outputs, read_on_device);
  std::vector<bool> needs_width = read_on_device;
  for (const Node& node : graph.nodes | std::views::reverse) {
    const Operator* const entry = FindOperator(node);
    if (entry == nullptr) {
      Mark(node.inputs, read_on_device);
      Mark(node.inputs, needs_width);
      continue;
    }
    const bool runs_on_device =
        !entry->runs_on_host || AnyMarked(node.outputs, read_on_device);
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const ValueId id = node.inputs[i];
      if (id == kNoValue) continue;
      if (entry->shape_only_input == i) {
        // Only an input's own shape is derived before the plan is looked up.
        if (runs_on_device || producers[id] >= 0) needs_width[id] = true;
        continue;
      }
      if (runs_on_device && !IsHostInput(node, id)) read_on_device[id] = true;
      const bool is_summed =
          i == 0 &&
          (SumsRows(graph, node) || (KeepsLowBits(graph, node) &&
                                     !AnyMarked(node.outputs, needs_width)));
      if (!is_summed) needs_width[id] = true;
    }
  }
  std::vector<ValueId> summed;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Value& value = graph.values[id];
    if (producers[id] < 0 && !value.constant && value.rank == 2 &&
        IsCount(value) && read_on_device[id] && !needs_width[id])
      summed.push_back(id);
  }
  return summed;
}

std::vector<int> FindSummedInputs(const Graph& graph) {
  const std::vector<ValueId> summed = FindSummedValues(graph);
  if (summed.empty()) return {};
  std::vector<bool> is_exact = ValuesNeededOnHost(graph);
  for (const Node& node : graph.nodes) {
    const std::optional<int> shaped = FindOperator(node)->shape_only_input;
    if (shaped && HasInput(node, *shaped))
      is_exact[node.inputs[*shaped]] = true;
  }
  std::vector<int> positions;
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    const ValueId id = graph.inputs[i];
    if (!is_exact[id] && std::ranges::count(summed, id) > 0)
      positions.push_back(i);
  }
  return positions;
}

}  // namespace graphlease::model
