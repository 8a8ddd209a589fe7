#include <optional>
#include <utility>
#include <variant>

#include "src/model/ir/draft.h"
#include "src/model/ir/float16_fit.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// In these, `type` is the one that the product writes.
bool AbsorbSum(Draft& draft, const View& term, DataType type, MatMul& product) {
  const std::optional<View> row = CommonRow(term);
  if (row.has_value() && !product.bias.has_value()) {
    if (type == DataType::kFloat16 &&
        draft.FitOf(*row) == Float16Fit::kTooLarge)
      return false;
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

bool Absorb(Draft& draft, const Follower& follower, DataType type,
            MatMul& product) {
  if (product.activation != Activation::kNone) return false;
  const auto& [view, constant] = follower.other;
  switch (follower.opcode) {
    case Opcode::kAdd:
      return view.has_value() && AbsorbSum(draft, *view, type, product);
    case Opcode::kMul:
      return constant.has_value() && AbsorbScale(*constant, product);
    case Opcode::kDiv:
      return constant.has_value() && AbsorbScale(1 / *constant, product);
    case Opcode::kRelu:
      product.activation = Activation::kRelu;
      return true;
    case Opcode::kGelu:
      product.activation = Activation::kGelu;
      return true;
    case Opcode::kGeluTanh:
      product.activation = Activation::kGeluTanh;
      return true;
    default:
      return false;
  }
}

// Whether `activated` only multiplies another product of the same input. The
// two can then be merged, with the gate as their epilogue.
bool IsGate(const Dataflow& flow, const View& activated,
            const MatMul& product) {
  const std::optional<Follower> next = SoleFollower(flow, activated);
  if (!next.has_value() || next->opcode != Opcode::kMul || !next->other.view)
    return false;
  const auto* other = flow.Producer<MatMul>(*next->other.view);
  return other != nullptr && SizeOf(product.a.type) == 2 &&
         other->a.dims == product.a.dims && SameElements(other->a, product.a) &&
         other->bias.has_value() == product.bias.has_value() &&
         other->activation == Activation::kNone;
}

void AbsorbFollowers(Dataflow& flow, int index, bool with_activation) {
  Draft& draft = flow.draft();
  // The chain may pass through wider types, but must end in the product's.
  MatMul product = *flow.Get<MatMul>(index);
  const DataType type = product.out.type;
  std::optional<std::pair<int, MatMul>> longest;
  while (const std::optional<Follower> follower =
             SoleFollower(flow, product.out)) {
    if (OperandCount(follower->opcode) == 1 &&
        (!with_activation || IsGate(flow, follower->out, product)))
      break;
    if (!Absorb(draft, *follower, type, product)) break;
    product.out = follower->out;
    if (product.out.type == type) longest = {follower->index, product};
  }
  if (!longest.has_value()) return;
  draft.steps[longest->first].name = draft.steps[index].name;
  flow.Replace(longest->first, std::move(longest->second));
}

}  // namespace

void FuseEpilogues(Draft& draft, const PlannerOptions& /*options*/) {
  Dataflow flow(draft);
  // A gate shows only once the other product has its bias.
  for (const bool with_activation : {false, true}) {
    for (int index = 0; index < flow.size(); ++index) {
      if (flow.Get<MatMul>(index) != nullptr)
        AbsorbFollowers(flow, index, with_activation);
    }
  }
}

void AllowApproximateGelu(Draft& draft, const PlannerOptions& options) {
  if (!options.approximate_gelu) return;
  for (Step& step : draft.steps) {
    if (auto* product = std::get_if<MatMul>(&step.operation)) {
      product->may_approximate_gelu =
          (product->activation == Activation::kGelu ||
           product->activation == Activation::kGeluTanh) &&
          SizeOf(product->out.type) == 2;
    }
  }
}

}  // namespace graphlease::model
