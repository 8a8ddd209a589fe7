#include <cstdint>
#include <optional>
#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/buffer_uses.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/gates.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/expression.h"
#include "src/tensor/step_limits.h"
#include "src/tensor/steps/gemv_limits.h"

namespace graphlease::model {
namespace {

std::optional<RowProduct> WithActivation(const Elementwise& step,
                                         RowProduct product) {
  const std::optional<Gated> gated = AsGated(step);
  if (!gated.has_value() || product.activation != Activation::kNone)
    return std::nullopt;
  const View& gate = step.inputs[gated->gate];
  Dims dims = product.out.dims;
  if (gated->other.has_value()) {
    if (dims[1] % 2 != 0) return std::nullopt;
    dims[1] /= 2;
    View activated = Slice(product.out, 1, 0, dims[1]);
    View other = Slice(product.out, 1, dims[1], dims[1]);
    product.gating = gate.offset == activated.offset ? Gating::kFirstHalf
                                                     : Gating::kSecondHalf;
    if (product.gating == Gating::kSecondHalf) std::swap(activated, other);
    if (!SameElements(gate, activated) ||
        !SameElements(step.inputs[*gated->other], other))
      return std::nullopt;
  } else if (!SameElements(gate, product.out)) {
    return std::nullopt;
  }
  std::optional<View> out = AsRows(step.out, dims);
  if (!out.has_value() || dims[0] > MaxRowsOf(product)) return std::nullopt;
  product.activation = gated->activation;
  product.out = *std::move(out);
  return product;
}

}  // namespace

void FuseRowGates(Draft& draft, const PlannerOptions& /*options*/) {
  if (!HasStep<RowProduct>(draft)) return;
  const BufferUses uses(draft);
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* step = flow.Get<Elementwise>(index);
    if (step == nullptr || step->inputs.empty()) continue;
    const View& first = step->inputs[0];
    const int producer = flow.ProducerIndex(first);
    const auto* product = flow.Get<RowProduct>(producer);
    if (product == nullptr || !uses.IsReadOnlyBy(first, index) ||
        !draft.Is(BufferKind::kScratch, first))
      continue;
    if (std::optional<RowProduct> fused = WithActivation(*step, *product)) {
      draft.steps[index].name = draft.steps[producer].name;
      flow.Replace(index, *std::move(fused));
    }
  }
}

}  // namespace graphlease::model
