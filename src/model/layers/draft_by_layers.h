// Plans each form of layer once, however often a model repeats it.

#ifndef GRAPHLEASE_SRC_MODEL_LAYERS_DRAFT_BY_LAYERS_H_
#define GRAPHLEASE_SRC_MODEL_LAYERS_DRAFT_BY_LAYERS_H_

#include <optional>
#include <span>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/layers/layers.h"
#include "src/model/layers/stencil.h"
#include "src/model/lowerer.h"

namespace graphlease::model {

// Fills `draft` with rewritten steps, and returns the outputs' types.
//
// No step fuses across layers, so this is only for shapes that are unlikely to
// return: it gives up unless a repeated layer puts out more than it takes from
// the graph's inputs, as one with a growing cache does. It also gives up on
// shapes that the model cannot take. `draft` is then of no use.
std::optional<std::vector<TensorType>> DraftByLayers(
    const Lowerer& lowerer, std::span<const Layer> layers,
    std::span<const PlanInput> inputs, Rewrite rewrite, Draft& draft);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_LAYERS_DRAFT_BY_LAYERS_H_
