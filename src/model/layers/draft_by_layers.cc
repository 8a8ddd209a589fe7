#include "src/model/layers/draft_by_layers.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/view.h"
#include "src/model/layers/layers.h"
#include "src/model/layers/stencil.h"
#include "src/model/lowerer.h"

namespace graphlease::model {
namespace {

// The graph's inputs and what layers have exported, as views into the draft.
using Boundary = std::unordered_map<ValueId, View>;

std::vector<View> ImportsOf(const Graph& graph, const Layer& layer,
                            Boundary& boundary, Draft& draft) {
  std::vector<View> imports;
  imports.reserve(layer.imports.size());
  for (const Import& entry : layer.imports) {
    const auto [known, is_new] = boundary.try_emplace(entry.value);
    if (is_new) {
      known->second = draft.AddHostTensor(
          graph.values[entry.value].constant.value(), entry.value);
    }
    imports.push_back(known->second);
  }
  return imports;
}

bool GrowsItsState(const Layer& layer, std::span<const View> imports,
                   std::span<const View> exports, const Draft& draft) {
  int64_t growth = 0;
  for (size_t i = 0; i < imports.size(); ++i) {
    if (layer.imports[i].varies && draft.Is(BufferKind::kInput, imports[i]))
      growth -= imports[i].count();
  }
  for (const View& view : exports) {
    if (draft.Is(BufferKind::kOutput, view)) growth += view.count();
  }
  return growth > 0;
}

}  // namespace

std::optional<std::vector<TensorType>> DraftByLayers(
    const Lowerer& lowerer, std::span<const Layer> layers,
    std::span<const PlanInput> inputs, Rewrite rewrite, Draft& draft) {
  const Graph& graph = lowerer.graph();
  const absl::StatusOr<std::vector<View>> bound =
      lowerer.BindInputs(inputs, draft);
  if (!bound.ok()) return std::nullopt;
  Boundary boundary;
  for (size_t i = 0; i < bound->size(); ++i)
    boundary[graph.inputs[i]] = (*bound)[i];

  std::vector<TensorType> outputs(graph.outputs.size());
  std::vector<std::optional<Stencil>> stencils(layers.size());  // By form.
  std::vector<View> values(graph.values.size());
  bool grows = false;
  for (const Layer& layer : layers) {
    const std::vector<View> imports = ImportsOf(graph, layer, boundary, draft);
    std::optional<Stencil>& stencil = stencils[layer.form];
    const bool repeats = stencil.has_value() && stencil->Fits(imports, draft);
    if (!repeats) {
      absl::StatusOr<Stencil> made =
          Stencil::Make(lowerer, layer, imports, draft, rewrite, values);
      if (!made.ok()) return std::nullopt;
      stencil = *std::move(made);
    }
    std::vector<View> exports = stencil->Stamp(graph, layer, imports, draft);
    grows = grows || (repeats && GrowsItsState(layer, imports, exports, draft));
    for (size_t i = 0; i < exports.size(); ++i) {
      const auto [value, to] = layer.exports[i];
      if (to >= 0) {
        outputs[to] = {exports[i].type, exports[i].dims};
      } else {
        boundary[value] = std::move(exports[i]);
      }
    }
  }
  if (!grows) return std::nullopt;
  return outputs;
}

}  // namespace graphlease::model
