#include <optional>
#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/step_limits.h"
#include "src/tensor/steps/gemv_limits.h"

namespace graphlease::model {
namespace {

std::optional<RowProduct> WithNorm(const Draft& draft, const Norm& norm,
                                   RowProduct product) {
  const Dims& dims = product.a.dims;
  if (norm.addends.size() != 1 || norm.addends[0].indices.has_value() ||
      norm.sum.has_value() || norm.out.dims.back() != dims[1] ||
      !SameElements(product.a, norm.out) || !MayNormalizeRows(product))
    return std::nullopt;
  if (dims[0] > kMaxProductRows && getenv("D_NONORM")) return std::nullopt;
  // No general kernel stands in for these.
  const bool needs_alignment = product.packing || dims[0] > kMaxProductRows;
  for (const std::optional<View>* parameter : {&norm.scale, &norm.shift}) {
    if (parameter->has_value() &&
        !(draft.Is(BufferKind::kWeight, **parameter) && IsDense(**parameter) &&
          (!needs_alignment || (*parameter)->offset == 0)))
      return std::nullopt;
  }
  std::optional<View> rows = AsRows(norm.addends[0].values, dims);
  if (!rows.has_value()) return std::nullopt;
  product.a = *std::move(rows);
  product.norm =
      RowNorm{norm.subtract_mean, norm.epsilon, norm.scale, norm.shift};
  if (dims[0] > MaxRowsOf(product)) return std::nullopt;
  return product;
}

}  // namespace

void FuseRowNorms(Draft& draft, const PlannerOptions& /*options*/) {
  if (!HasStep<RowProduct>(draft)) return;
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* product = flow.Get<RowProduct>(index);
    if (product == nullptr || flow.SoleReader(product->a) != index ||
        !draft.Is(BufferKind::kScratch, product->a))
      continue;
    const auto* norm = flow.Producer<Norm>(product->a);
    if (norm == nullptr) continue;
    if (std::optional<RowProduct> fused = WithNorm(draft, *norm, *product))
      flow.Replace(index, *std::move(fused));
  }
}

}  // namespace graphlease::model
