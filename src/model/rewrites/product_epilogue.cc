#include <optional>
#include <utility>

#include "src/base/data_type.h"
#include "src/base/expression.h"
#include "src/model/draft.h"
#include "src/model/planner.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/model/step.h"
#include "src/model/view.h"

namespace graphlease::model {
namespace {

bool AbsorbSum(Draft& draft, const View& term, MatMul& product) {
  const DataType type = product.a.type;
  const std::optional<View> row = CommonRow(term);
  if (row.has_value() && !product.bias.has_value()) {
    product.bias = row->type == type && IsDense(*row)
                       ? row
                       : draft.StackWeights({&*row, 1}, type);
    return product.bias.has_value();
  }
  if (product.residual.has_value() || term.type != type || !IsDense(term))
    return false;
  product.residual = term;
  return true;
}

bool AbsorbScale(double factor, MatMul& product) {
  const auto alpha = static_cast<float>(product.alpha * factor);
  if (product.bias.has_value() || product.residual.has_value() ||
      !std::isnormal(alpha))
    return false;
  product.alpha = alpha;
  return true;
}

bool Absorb(Draft& draft, const PlannerOptions& options,
            const Follower& follower, MatMul& product) {
  if (product.activation != Activation::kNone) return false;
  const auto& [view, constant] = follower.other;
  switch (follower.opcode) {
    case Opcode::kAdd:
      return view.has_value() && AbsorbSum(draft, *view, product);
    case Opcode::kMul:
      return constant.has_value() && AbsorbScale(*constant, product);
    case Opcode::kDiv:
      return constant.has_value() && AbsorbScale(1 / *constant, product);
    case Opcode::kRelu:
      product.activation = Activation::kRelu;
      return true;
    case Opcode::kGelu:
      if (product.a.type == DataType::kFloat32 && !options.use_tf32)
        return false;
      [[fallthrough]];
    case Opcode::kGeluTanh:
      product.activation = Activation::kGeluTanh;
      return true;
    default:
      return false;
  }
}

// With `approximate`, fuses only the chains that end in an exact GELU.
// Without it, stops short of one.
void FuseChains(Draft& draft, const PlannerOptions& options, bool approximate) {
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* found = flow.Get<MatMul>(index);
    if (found == nullptr) continue;
    // The chain may pass through wider types, but must end in the product's.
    MatMul product = *found;
    std::optional<std::pair<int, MatMul>> longest;
    while (const std::optional<Follower> follower =
               SoleFollower(flow, product.out)) {
      const bool is_exact_gelu = follower->opcode == Opcode::kGelu;
      if (is_exact_gelu && !approximate) break;
      if (!Absorb(draft, options, *follower, product)) break;
      product.out = follower->out;
      if (product.out.type == product.a.type && is_exact_gelu == approximate)
        longest = {follower->index, product};
    }
    if (!longest.has_value()) continue;
    draft.steps[longest->first].name = draft.steps[index].name;
    flow.Replace(longest->first, std::move(longest->second));
  }
}

}  // namespace

void FuseEpilogues(Draft& draft, const PlannerOptions& options) {
  FuseChains(draft, options, /*approximate=*/false);
}

void FuseApproximateGelu(Draft& draft, const PlannerOptions& options) {
  FuseChains(draft, options, /*approximate=*/true);
}

}  // namespace graphlease::model
