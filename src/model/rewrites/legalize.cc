#include "src/model/rewrites/legalize.h"

#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/match.h"

namespace graphlease::model {
namespace {

Dims BatchOfMatrices(const View& view) {
  const int64_t rows = view.dims[view.rank() - 2];
  const int64_t columns = view.dims.back();
  return {view.count() / (rows * columns), rows, columns};
}

// Chooses the strides of unit extents, which are free, to make `view` legal.
std::optional<View> AsBlasOperand(const View& view) {
  std::optional<View> batch = Reshape(view, BatchOfMatrices(view));
  if (!batch.has_value() || batch->strides[0] < 0) return std::nullopt;
  for (const int inner : {2, 1}) {
    const int outer = 3 - inner;
    View result = *batch;
    if (result.dims[inner] == 1) result.strides[inner] = 1;
    if (result.dims[outer] == 1) result.strides[outer] = result.dims[inner];
    if (result.strides[inner] == 1 &&
        result.strides[outer] >= result.dims[inner])
      return result;
  }
  return std::nullopt;
}

}  // namespace

void LegalizeProducts(Draft& draft) {
  std::vector<Step> steps;
  steps.reserve(draft.steps.size());
  for (Step& step : draft.steps) {
    const auto packed = [&](const View& view) {
      View copy = draft.AddScratch(view.type, view.dims);
      steps.push_back({step.name, MakeCopy(view, copy)});
      return copy;
    };
    if (auto* product = std::get_if<MatMul>(&step.operation)) {
      for (View* operand : {&product->a, &product->b}) {
        const std::optional<View> legal = AsBlasOperand(*operand);
        *operand = legal.has_value() ? *legal
                                     : AsBlasOperand(packed(*operand)).value();
      }
      const Dims dims = BatchOfMatrices(product->out);
      product->out = Reshape(product->out, dims).value();
      if (product->residual.has_value())
        product->residual = Reshape(*product->residual, dims);
    }
    if (IsOneOf<Dequantize, DynamicQuantize, Fourier, Recurrence, Suppression>(
            step.operation)) {
      for (View* view : Reads(step.operation)) {
        if (!IsDense(*view)) *view = packed(*view);
      }
    }
    steps.push_back(std::move(step));
  }
  draft.steps = std::move(steps);
}

}  // namespace graphlease::model
