#include "src/model/split/surgery.h"

#include <algorithm>
#include <cstddef>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "src/model/ir/graph.h"

namespace graphlease::model {

bool AnyMarked(std::span<const ValueId> ids, const std::vector<bool>& marks) {
  return std::ranges::any_of(
      ids, [&marks](ValueId id) { return id != kNoValue && marks[id]; });
}

bool AllMarked(std::span<const ValueId> ids, const std::vector<bool>& marks) {
  return std::ranges::all_of(
      ids, [&marks](ValueId id) { return id == kNoValue || marks[id]; });
}

void Mark(std::span<const ValueId> ids, std::vector<bool>& marks) {
  for (const ValueId id : ids) {
    if (id != kNoValue) marks[id] = true;
  }
}

Graph Extract(const Graph& graph, const std::vector<int>& producers,
              std::span<const ValueId> inputs,
              std::span<const ValueId> outputs) {
  std::set<int> nodes;
  std::vector<ValueId> pending(outputs.begin(), outputs.end());
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (id == kNoValue || producers[id] < 0 ||
        !nodes.insert(producers[id]).second)
      continue;
    const std::vector<ValueId>& reads = graph.nodes[producers[id]].inputs;
    pending.insert(pending.end(), reads.begin(), reads.end());
  }

  Graph part;
  std::unordered_map<ValueId, ValueId> new_ids = {{kNoValue, kNoValue}};
  const auto renumbered = [&](std::span<const ValueId> ids) {
    std::vector<ValueId> result;
    for (const ValueId id : ids) {
      const auto [entry, is_new] =
          new_ids.try_emplace(id, static_cast<ValueId>(part.values.size()));
      if (is_new) part.values.push_back(graph.values[id]);
      result.push_back(entry->second);
    }
    return result;
  };
  part.inputs = renumbered(inputs);
  for (const int index : nodes) {
    Node& node = part.nodes.emplace_back(graph.nodes[index]);
    node.inputs = renumbered(node.inputs);
    node.outputs = renumbered(node.outputs);
  }
  part.outputs = renumbered(outputs);
  return part;
}

void Sever(Graph& graph, const std::vector<bool>& kept,
           const std::vector<bool>& cut) {
  std::vector<Node> nodes;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (!kept[i]) continue;
    // A node that stays for another of its results gives this one to nobody.
    for (ValueId& id : nodes.emplace_back(std::move(graph.nodes[i])).outputs) {
      if (id == kNoValue || !cut[id]) continue;
      Value unread = graph.values[id];
      id = static_cast<ValueId>(graph.values.size());
      graph.values.push_back(std::move(unread));
    }
  }
  graph.nodes = std::move(nodes);
}

}  // namespace graphlease::model
