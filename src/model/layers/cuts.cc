#include "src/model/layers/cuts.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/model/operators/table.h"

namespace graphlease::model {
namespace {

// The values whose elements the node reads.
std::vector<ValueId> Operands(const Node& node) {
  std::vector<ValueId> operands;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (ReadsElements(node, i)) operands.push_back(node.inputs[i]);
  }
  return operands;
}

bool IsMatrix(const std::optional<HostTensor>& constant) {
  return constant.has_value() &&
         std::ranges::count_if(constant->dims,
                               [](int64_t extent) { return extent > 1; }) > 1;
}

// By ValueId, the longest chain of nodes that leads to it from a product with
// weights. Activations have one; masks, positions and shapes have zero.
std::vector<int> FindDepths(const Graph& graph) {
  std::vector<int> depths(graph.values.size());
  std::vector<bool> is_weight;
  std::vector<bool> is_constant;
  for (const Value& value : graph.values) {
    is_weight.push_back(IsMatrix(value.constant));
    is_constant.push_back(value.constant.has_value());
  }
  for (const Node& node : graph.nodes) {
    int depth = 0;
    bool reads_weight = false;
    bool constant = true;
    for (const ValueId id : Operands(node)) {
      depth = std::max(depth, depths[id]);
      reads_weight = reads_weight || is_weight[id];
      constant = constant && is_constant[id];
    }
    if (depth > 0 || (reads_weight && !FindOperator(node)->runs_on_host))
      ++depth;
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      depths[id] = depth;
      is_constant[id] = constant;
      is_weight[id] = constant && reads_weight;
    }
  }
  return depths;
}

// Lists each node just before it is first needed.
class Scheduler {
 public:
  Scheduler(const Graph& graph, const std::vector<int>& producers,
            const std::vector<int>& depths)
      : graph_(graph),
        producers_(producers),
        depths_(depths),
        visited_(graph.nodes.size()) {}

  // The nodes that `value` needs, less those of earlier calls.
  NodeList Schedule(ValueId value) {
    NodeList order;
    // Each node, and whether its inputs have been dealt with.
    std::vector<std::pair<int, bool>> stack = {{producers_[value], false}};
    while (!stack.empty()) {
      const auto [node, is_ready] = stack.back();
      stack.pop_back();
      if (is_ready) order.push_back(node);
      if (node < 0 || visited_[node]) continue;
      visited_[node] = true;
      stack.emplace_back(node, true);
      // The deepest input comes first, and with it all of the layer before.
      std::vector<ValueId> inputs = graph_.nodes[node].inputs;
      std::erase(inputs, kNoValue);
      std::ranges::stable_sort(inputs, std::greater(),
                               [this](ValueId id) { return depths_[id]; });
      for (auto id = inputs.rbegin(); id != inputs.rend(); ++id)
        stack.emplace_back(producers_[*id], false);
    }
    return order;
  }

 private:
  const Graph& graph_;
  const std::vector<int>& producers_;
  const std::vector<int>& depths_;
  std::vector<bool> visited_;
};

// The positions in `order` at which layers begin.
std::vector<int> FindStarts(const Graph& graph, const NodeList& order,
                            const std::vector<int>& depths) {
  const int size = static_cast<int>(order.size());
  std::vector<int> last_read(graph.values.size());
  for (int i = 0; i < size; ++i) {
    for (const ValueId id : Operands(graph.nodes[order[i]])) last_read[id] = i;
  }
  std::vector<bool> is_unread_input(graph.values.size());
  for (const ValueId id : graph.inputs) is_unread_input[id] = true;

  std::vector<int> narrows = {0};
  std::vector<int> starts = {0};
  int reach = 0;  // The last read of any activation so far.
  for (int i = 0; i < size; ++i) {
    const Node& node = graph.nodes[order[i]];
    for (const ValueId id : Operands(node)) {
      if (is_unread_input[id] && starts.back() != narrows.back())
        starts.push_back(narrows.back());
      is_unread_input[id] = false;
    }
    if (reach <= i && std::ranges::any_of(node.outputs, [&](ValueId id) {
          return id != kNoValue && depths[id] > 0;
        }))
      narrows.push_back(i + 1);
    for (const ValueId id : node.outputs) {
      if (id != kNoValue && depths[id] > 0)
        reach = std::max(reach, last_read[id]);
    }
  }
  // The last layer is taken to be as long as the one before.
  if (starts.size() > 1) {
    const int end = 2 * starts.back() - starts[starts.size() - 2];
    if (end < size && std::ranges::binary_search(narrows, end))
      starts.push_back(end);
  }
  return starts;
}

}  // namespace

std::vector<int> FindProducers(const Graph& graph) {
  std::vector<int> producers(graph.values.size(), -1);
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    for (const ValueId id : graph.nodes[node].outputs) {
      if (id != kNoValue) producers[id] = node;
    }
  }
  return producers;
}

bool ReadsElements(const Node& node, int input) {
  return node.inputs[input] != kNoValue &&
         FindOperator(node)->shape_only_input != input;
}

std::vector<NodeList> CutIntoLayers(const Graph& graph) {
  if (graph.outputs.empty()) return {};
  const std::vector<int> producers = FindProducers(graph);
  const std::vector<int> depths = FindDepths(graph);
  Scheduler scheduler(graph, producers, depths);
  const NodeList order = scheduler.Schedule(std::ranges::max(
      graph.outputs, {}, [&depths](ValueId id) { return depths[id]; }));
  std::vector<int> starts = FindStarts(graph, order, depths);
  std::vector<NodeList> layers(starts.size());
  starts.push_back(static_cast<int>(order.size()));

  std::vector<int> layer_of(graph.nodes.size());
  const auto append = [&](const NodeList& nodes, int layer) {
    for (const int node : nodes) layer_of[node] = layer;
    std::ranges::copy(nodes, std::back_inserter(layers[layer]));
  };
  for (int i = 0; i < std::ssize(layers); ++i)
    append({order.begin() + starts[i], order.begin() + starts[i + 1]}, i);
  // What only another output needs joins the last layer that it reads from.
  for (const ValueId output : graph.outputs) {
    const NodeList branch = scheduler.Schedule(output);
    int layer = 0;
    for (const int node : branch) {
      for (const ValueId id : graph.nodes[node].inputs) {
        if (id != kNoValue && producers[id] >= 0)
          layer = std::max(layer, layer_of[producers[id]]);
      }
    }
    append(branch, layer);
  }
  return layers;
}

}  // namespace graphlease::model
