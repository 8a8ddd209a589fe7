#include "src/model/split/derivation.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/options.h"
#include "src/model/ir/weight.h"
#include "src/model/layers/cuts.h"
#include "src/model/lowerer.h"
#include "src/model/operators/table.h"
#include "src/model/split/summed_inputs.h"
#include "src/model/split/surgery.h"

namespace graphlease::model {
namespace {

// By node: whether some shape needs it, and the host can run it from the inputs
// and constants alone, without the shape of anything that the device computes.
std::vector<bool> FindEarlyNodes(const Graph& graph) {
  const std::vector<bool> needed = ValuesNeededOnHost(graph);
  std::vector<bool> known;
  for (const Value& value : graph.values)
    known.push_back(value.constant.has_value());
  Mark(graph.inputs, known);
  std::vector<bool> early;
  for (const Node& node : graph.nodes) {
    early.push_back(AnyMarked(node.outputs, needed) &&
                    AllMarked(node.inputs, known));
    if (early.back()) Mark(node.outputs, known);
  }
  return early;
}

// By ValueId: the results of early nodes that depend on the elements of
// `sources`, or on the shapes of `measured`.
std::vector<bool> FindDerived(const Graph& graph,
                              const std::vector<bool>& early,
                              std::span<const ValueId> sources,
                              std::span<const ValueId> measured) {
  std::vector<bool> derived(graph.values.size());
  Mark(sources, derived);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    for (int i = 0; early[index] && i < std::ssize(node.inputs); ++i) {
      if (ReadsElements(node, i)
              ? derived[node.inputs[i]]
              : std::ranges::count(measured, node.inputs[i]) > 0)
        Mark(node.outputs, derived);
    }
  }
  for (const ValueId id : sources) derived[id] = false;
  return derived;
}

// What is left of a graph that is given those `derived` values which it needs
// on the host. It still computes on the device what it needs only there.
struct Remainder {
  std::vector<bool> kept;     // By node.
  std::vector<bool> cut;      // By ValueId, as is the next.
  std::vector<bool> on_host;  // Those that are not cut.
};

Remainder FindRemainder(const Graph& graph, const std::vector<bool>& early,
                        const std::vector<bool>& derived) {
  const std::vector<bool> none(graph.values.size());
  Remainder rest = {std::vector<bool>(graph.nodes.size()), none, none};
  std::vector<bool> read = none;
  Mark(graph.outputs, read);
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    rest.kept[index] =
        !early[index] || std::ranges::any_of(node.outputs, [&](ValueId id) {
          return id != kNoValue && read[id] && !rest.cut[id];
        });
    if (!rest.kept[index]) continue;
    Mark(node.inputs, read);
    const bool runs_on_host = AnyMarked(node.outputs, rest.on_host);
    const std::vector<int>& host_inputs = FindOperator(node)->host_inputs;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const ValueId id = node.inputs[i];
      if (id != kNoValue && ReadsElements(node, i) &&
          (runs_on_host || std::ranges::count(host_inputs, i) > 0))
        (derived[id] ? rest.cut : rest.on_host)[id] = true;
    }
  }
  return rest;
}

// Returns the positions of those that are left. A decoder has few among many,
// and its derivation is applied for each token.
std::vector<int> DropUnreadInputs(Graph& graph) {
  std::vector<bool> read(graph.values.size());
  for (const Node& node : graph.nodes) Mark(node.inputs, read);
  Mark(graph.outputs, read);
  std::vector<int> positions;
  std::vector<ValueId> kept;
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    if (!read[graph.inputs[i]]) continue;
    positions.push_back(i);
    kept.push_back(graph.inputs[i]);
  }
  graph = Extract(graph, FindProducers(graph), kept, graph.outputs);
  return positions;
}

}  // namespace

Derivation::Derivation(Graph graph, std::vector<int> sources)
    : lowerer_(std::make_shared<Lowerer>(std::move(graph),
                                         /*outputs_on_host=*/true)),
      sources_(std::move(sources)) {}

std::optional<Derivation> Derivation::SplitFrom(Graph& graph) {
  const std::vector<bool> early = FindEarlyNodes(graph);
  const std::vector<ValueId> summed = FindSummedValues(graph);
  std::vector<ValueId> sources = graph.inputs;
  Remainder rest =
      FindRemainder(graph, early, FindDerived(graph, early, sources, summed));
  // What follows from an input that is in the key anyway adds nothing to it.
  std::erase_if(sources, [&rest](ValueId id) { return rest.on_host[id]; });
  rest =
      FindRemainder(graph, early, FindDerived(graph, early, sources, summed));

  std::vector<ValueId> derived;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (rest.cut[id]) derived.push_back(id);
  }
  if (derived.empty()) return std::nullopt;
  Graph part = Extract(graph, FindProducers(graph), graph.inputs, derived);
  std::vector<int> positions = DropUnreadInputs(part);
  Derivation derivation(std::move(part), std::move(positions));
  Sever(graph, rest.kept, rest.cut);
  graph.inputs.insert(graph.inputs.end(), derived.begin(), derived.end());
  return derivation;
}

absl::StatusOr<DerivedInputs> Derivation::Apply(
    std::span<const PlanInput> inputs) const {
  std::vector<PlanInput> read;
  read.reserve(sources_.size());
  for (const int i : sources_) read.push_back(inputs[i]);
  Draft draft;
  GL_ASSIGN_OR_RETURN(const std::vector<View> values,
                      lowerer_->LowerNodes(read, draft));
  DerivedInputs result;
  result.inputs.reserve(inputs.size() + lowerer_->graph().outputs.size());
  result.inputs.assign(inputs.begin(), inputs.end());
  for (const ValueId id : lowerer_->graph().outputs) {
    const View& view = values[id];
    const Weight dense = {.type = view.type,
                          .parts = {{draft.buffers[view.buffer].host, view}}};
    std::vector<std::byte>& bytes =
        result.bytes.emplace_back(WeightBytes(dense));
    if (!bytes.empty()) MaterializeWeight(dense, bytes);
    result.inputs.push_back({view.dims, bytes});
  }
  return result;
}

}  // namespace graphlease::model
