#include <variant>

#include "src/model/host/emitter.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/expression.h"

namespace graphlease::model {

void MultiplyOuterProducts(Draft& draft, const PlannerOptions& /*options*/) {
  for (Step& step : draft.steps) {
    const auto* product = std::get_if<MatMul>(&step.operation);
    if (product == nullptr || product->a.dims.back() != 1 ||
        product->alpha != 1 || product->bias.has_value() ||
        product->residual.has_value() ||
        product->activation != Activation::kNone)
      continue;
    Elementwise outer{.out = product->out};
    const auto read = [&outer](const View& view) {
      return AppendInput(outer, Broadcast(view, outer.out.dims).value(),
                         view.type);
    };
    outer.expression.push_back(
        {Opcode::kMul, outer.out.type, {read(product->a), read(product->b)}});
    step.operation = outer;
  }
}

}  // namespace graphlease::model
