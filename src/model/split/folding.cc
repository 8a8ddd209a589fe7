#include "src/model/split/folding.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <map>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/float16_fit.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/tensor.h"
#include "src/model/layers/cuts.h"
#include "src/model/lowerer.h"
#include "src/model/operators/table.h"
#include "src/model/split/surgery.h"

namespace graphlease::model {
namespace {

// Lowers the nodes that depend on constants alone, and marks them. One that
// fails is left for planning to report.
std::vector<bool> LowerConstantNodes(const Lowerer& lowerer,
                                     std::vector<View>& values, Draft& draft) {
  const Graph& graph = lowerer.graph();
  std::vector<bool> constant(graph.values.size());
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (const auto& tensor = graph.values[id].constant) {
      values[id] = draft.AddHostTensor(*tensor, id);
      constant[id] = true;
    }
  }
  std::vector<bool> lowered;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    lowered.push_back(FindOperator(node)->result == Result::kDetermined &&
                      AllMarked(node.inputs, constant) &&
                      lowerer.LowerNode(index, values, draft).ok());
    if (lowered.back()) Mark(node.outputs, constant);
  }
  return lowered;
}

// A view of a constant costs nothing as it is. A broadcast would be written
// out, so what it repeats is folded in its place.
bool IsWorthFolding(const Draft& draft, const View& view) {
  return view.count() > 0 && draft.Is(BufferKind::kScratch, view) &&
         view.count() <= draft.buffers[view.buffer].count;
}

// A quantized weight is its scale times a byte. What this lets through is
// checked once it has been computed.
Float16Fit LikelyFit(const Graph& fold) {
  constexpr float kSmallestScale = 0x1p-16F;
  constexpr float kLargestScale = 0x1p8F;
  Float16Fit fit = Float16Fit::kUnknown;
  for (const Value& value : fold.values) {
    if (!value.constant.has_value() ||
        value.constant->type != DataType::kFloat32)
      continue;
    float largest = 0;
    for (int64_t i = 0; i < ElementCount(value.constant->dims); ++i) {
      float element = 0;
      std::memcpy(&element, value.constant->data.get() + i * sizeof(float),
                  sizeof(float));
      largest = std::max(largest, std::abs(element));
    }
    if (largest > kLargestScale) return Float16Fit::kTooLarge;
    if (largest > 0 && largest < kSmallestScale) fit = Float16Fit::kTooSmall;
  }
  return fit;
}

}  // namespace

size_t ConstantBytes(const Graph& graph) {
  size_t bytes = 0;
  for (const Value& value : graph.values) {
    if (const auto& tensor = value.constant)
      bytes += ElementCount(tensor->dims) * SizeOf(tensor->type);
  }
  return bytes;
}

std::map<ValueId, Fold> FoldConstants(Graph& graph, size_t max_bytes) {
  size_t room = max_bytes - std::min(max_bytes, ConstantBytes(graph));
  if (room == 0) return {};
  Draft draft;
  std::vector<View> values(graph.values.size());
  const std::vector<bool> constant =
      LowerConstantNodes(Lowerer(graph), values, draft);
  if (draft.steps.empty()) return {};

  const std::vector<int> producers = FindProducers(graph);
  std::map<ValueId, Fold> folds;
  std::vector<bool> kept(graph.nodes.size());
  std::vector<bool> cut(graph.values.size());
  std::vector<bool> read(graph.values.size());
  Mark(graph.outputs, read);
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    kept[index] = !constant[index];
    for (const ValueId& id : node.outputs) {
      if (!constant[index] || id == kNoValue || !read[id]) continue;
      const size_t bytes = values[id].count() * SizeOf(values[id].type);
      if (!IsWorthFolding(draft, values[id]) || bytes > room) {
        kept[index] = true;
        continue;
      }
      room -= bytes;
      cut[id] = true;
      folds[id] = {Extract(graph, producers, {}, {&id, 1}), bytes,
                   values[id].rank() < 2};
    }
    if (kept[index]) Mark(node.inputs, read);
  }
  Sever(graph, kept, cut);
  for (const auto& [id, fold] : folds)
    graph.values[id].constant = HostTensor{values[id].type, values[id].dims,
                                           nullptr, LikelyFit(fold.graph)};
  return folds;
}

}  // namespace graphlease::model
