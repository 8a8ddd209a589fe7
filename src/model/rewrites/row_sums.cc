// This frees the norm of all but one input, so that it can join the product
// after it.

#include <optional>
#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/moved_sum.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"
#include "src/tensor/step_limits.h"

namespace graphlease::model {
namespace {

bool AbsorbAddend(const Draft& draft, const Addend& addend,
                  RowProduct& product) {
  if (addend.indices.has_value()) return false;
  const std::optional<View> rows = AsRows(addend.values, product.out.dims);
  if (!rows.has_value()) return false;
  const std::optional<View> row = CommonRow(*rows);
  if (row.has_value() && draft.Is(BufferKind::kWeight, *row) &&
      !product.bias.has_value()) {
    product.bias = row;
    return true;
  }
  return !std::exchange(product.residual, rows).has_value();
}

// The product behind `own`, with all the norm's other addends in it.
std::optional<RowProduct> WithOtherAddends(const Dataflow& flow,
                                           const Norm& norm,
                                           const Addend& own) {
  const auto* found = flow.Producer<RowProduct>(own.values);
  if (found == nullptr || own.indices.has_value() ||
      flow.SoleReader(own.values) < 0 ||
      found->activation != Activation::kNone ||
      found->gating != Gating::kNone || !SameElements(own.values, found->out))
    return std::nullopt;
  RowProduct product = *found;
  for (const Addend& addend : norm.addends) {
    if (&addend != &own && !AbsorbAddend(flow.draft(), addend, product))
      return std::nullopt;
  }
  return product;
}

void MoveSum(Dataflow& flow, int index) {
  const Norm norm = *flow.Get<Norm>(index);
  for (const Addend& addend : norm.addends) {
    std::optional<RowProduct> product = WithOtherAddends(flow, norm, addend);
    if (!product.has_value()) continue;
    MoveSumInto(*std::move(product), addend.values, DataType::kFloat32, flow,
                index);
    return;
  }
}

}  // namespace

void FuseRowSums(Draft& draft, const PlannerOptions& /*options*/) {
  if (!HasStep<RowProduct>(draft)) return;
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* norm = flow.Get<Norm>(index);
    if (norm != nullptr && norm->addends.size() > 1) MoveSum(flow, index);
  }
}

}  // namespace graphlease::model
