#include "src/model/layers/layers.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <span>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/model/layers/cuts.h"
#include "src/model/lowerer.h"
#include "src/model/operators/table.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {
namespace {

// Bytes that are equal only for layers of one form.
class Signature {
 public:
  template <typename T>
    requires std::is_scalar_v<T>
  void Add(T number) {
    AddList(std::span<const T>(&number, 1));
  }
  void Add(std::monostate /*nothing*/) {}
  void Add(const std::string& text) { AddList(std::span(text)); }
  template <typename T>
  void Add(const std::vector<T>& list) {
    AddList(std::span(list));
  }
  void Add(const std::shared_ptr<const Branch>& branch) { Add(branch.get()); }
  void Add(const HostTensor& tensor) {
    Add(tensor.type);
    AddList(std::span(tensor.dims.data(), tensor.dims.size()));
    AddList(std::span(tensor.data.get(),
                      ElementCount(tensor.dims) * SizeOf(tensor.type)));
  }
  // All but its name and its connections.
  void Add(const Node& node) {
    Add(node.domain);
    Add(node.op_type);
    Add(node.opset);
    Add(node.inputs.size());
    Add(node.outputs.size());
    Add(node.attributes.size());
    for (const auto& [name, attribute] : node.attributes) {
      Add(name);
      Add(attribute.index());
      std::visit([this](const auto& value) { Add(value); }, attribute);
    }
  }

  const std::string& bytes() const { return bytes_; }

 private:
  template <typename T>
  void AddList(std::span<const T> list) {
    const size_t size = list.size_bytes();
    bytes_.append(reinterpret_cast<const char*>(&size), sizeof(size));
    if (size > 0)
      bytes_.append(reinterpret_cast<const char*>(list.data()), size);
  }

  std::string bytes_;
};

// By ValueId, where it is needed outside the list that computes it, each as in
// Export::to.
std::vector<std::vector<int>> FindDestinations(
    const Graph& graph, const std::vector<NodeList>& lists) {
  std::vector<std::vector<int>> destinations(graph.values.size());
  std::vector<const NodeList*> homes(graph.values.size());
  for (const NodeList& list : lists) {
    for (const int index : list) {
      const Node& node = graph.nodes[index];
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        const ValueId id = node.inputs[i];
        if (id == kNoValue || homes[id] == &list) continue;
        if (ReadsElements(node, i)) {
          destinations[id] = {Export::kToLaterLayers};
        } else if (destinations[id].empty()) {
          destinations[id] = {Export::kShapeToLaterLayers};
        }
      }
      for (const ValueId id : node.outputs) {
        if (id != kNoValue) homes[id] = &list;
      }
    }
  }
  for (int i = 0; i < std::ssize(graph.outputs); ++i)
    destinations[graph.outputs[i]].push_back(i);
  return destinations;
}

// Fills in the imports and exports of `layer`.
Signature Describe(const Lowerer& lowerer,
                   const std::vector<std::vector<int>>& destinations,
                   Layer& layer) {
  const Graph& graph = lowerer.graph();
  Signature signature;
  // Values are numbered as they first appear.
  std::unordered_map<ValueId, size_t> numbers = {{kNoValue, 0}};
  const auto mention = [&](ValueId id) {
    const auto [entry, is_new] = numbers.try_emplace(id, numbers.size());
    signature.Add(entry->second);
    if (is_new) {
      signature.Add(graph.values[id].type.value());
      signature.Add(graph.values[id].constant.has_value());
      signature.Add(lowerer.IsNeededOnHost(id));
    }
    return is_new;
  };
  for (const int index : layer.nodes) {
    const Node& node = graph.nodes[index];
    signature.Add(node);
    for (const ValueId id : node.inputs) {
      if (mention(id)) layer.imports.push_back({id});
    }
    for (const ValueId id : node.outputs) {
      if (!mention(id)) continue;
      signature.Add(destinations[id].size());
      for (const int to : destinations[id]) {
        layer.exports.push_back({id, to});
        signature.Add(std::min(to, 0));
      }
    }
  }
  return signature;
}

std::vector<Layer> Classify(const Lowerer& lowerer,
                            const std::vector<NodeList>& lists) {
  const std::vector<std::vector<int>> destinations =
      FindDestinations(lowerer.graph(), lists);
  std::unordered_map<std::string, int> forms;
  std::vector<Layer> layers(lists.size());
  for (int i = 0; i < std::ssize(layers); ++i) {
    layers[i].nodes = lists[i];
    const Signature signature = Describe(lowerer, destinations, layers[i]);
    layers[i].form = forms.try_emplace(signature.bytes(), i).first->second;
  }
  return layers;
}

// A cut keeps steps from fusing, so none stays between layers that are unique.
std::vector<NodeList> JoinUnique(const std::vector<Layer>& layers) {
  std::vector<int> counts(layers.size());
  for (const Layer& layer : layers) ++counts[layer.form];
  std::vector<NodeList> lists;
  bool follows_unique = false;
  for (const Layer& layer : layers) {
    const bool is_unique = counts[layer.form] == 1;
    if (!is_unique || !follows_unique) lists.emplace_back();
    std::ranges::copy(layer.nodes, std::back_inserter(lists.back()));
    follows_unique = is_unique;
  }
  return lists;
}

void MarkVaryingImports(std::vector<Layer>& layers) {
  for (const Layer& layer : layers) {
    std::vector<Import>& first = layers[layer.form].imports;
    for (size_t i = 0; i < first.size(); ++i)
      first[i].varies |= first[i].value != layer.imports[i].value;
  }
  for (Layer& layer : layers) {
    for (size_t i = 0; i < layer.imports.size(); ++i)
      layer.imports[i].varies = layers[layer.form].imports[i].varies;
  }
}

}  // namespace

std::vector<Layer> FindRepeatedLayers(const Lowerer& lowerer) {
  const Graph& graph = lowerer.graph();
  const std::vector<int> producers = FindProducers(graph);
  if (std::ranges::any_of(graph.outputs,
                          [&](ValueId id) { return producers[id] < 0; }))
    return {};
  // Layers would share what must differ between them.
  if (std::ranges::any_of(graph.nodes, [](const Node& node) {
        return FindOperator(node)->result != Result::kDetermined;
      }))
    return {};
  const std::vector<NodeList> lists = CutIntoLayers(graph);
  if (lists.size() < 2) return {};
  std::vector<Layer> layers =
      Classify(lowerer, JoinUnique(Classify(lowerer, lists)));
  MarkVaryingImports(layers);
  for (const Layer& layer : layers) {
    for (const auto [id, varies] : layer.imports) {
      if (varies && producers[id] < 0 && !graph.values[id].constant.has_value())
        return layers;
    }
  }
  return {};
}

}  // namespace graphlease::model
