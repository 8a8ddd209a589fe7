#include <optional>
#include <utility>

#include "src/model/host/emitter.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

constexpr DataType kWide = DataType::kFloat32;

std::optional<Follower> WideFollower(const Dataflow& flow, const View& out) {
  std::optional<Follower> follower = SoleFollower(flow, out);
  return follower && follower->out.type == kWide ? follower : std::nullopt;
}

// The operand as one value for each of the columns of `out`.
std::optional<View> ByColumn(Draft& draft, const Operand& operand,
                             const View& out) {
  if (operand.constant.has_value()) {
    return Broadcast(
        Emitter(draft, draft.steps, "").Scalar(kWide, *operand.constant),
        {out.dims.back()});
  }
  return operand.view->type == kWide ? CommonRow(*operand.view) : std::nullopt;
}

// The product of the two operands' scales needs no kernel of its own.
std::optional<Rescaling> ScalesOf(const Dataflow& flow,
                                  const Follower& scaled) {
  const auto row = [&](const Operand& operand) {
    return ByColumn(flow.draft(), operand, scaled.out);
  };
  if (const auto both = Trace(flow, scaled.other, Opcode::kMul)) {
    const std::optional<View> first = row(both->operands[0]);
    const std::optional<View> second = row(both->operands[1]);
    if (first && second) return Rescaling{*first, second};
  }
  const std::optional<View> scale = row(scaled.other);
  return scale ? std::optional(Rescaling{*scale}) : std::nullopt;
}

bool Absorb(Draft& draft, const Follower& follower, Rescaling& rescaling) {
  if (rescaling.activation != Activation::kNone) return false;
  switch (follower.opcode) {
    case Opcode::kAdd:
      if (rescaling.bias.has_value()) return false;
      rescaling.bias = ByColumn(draft, follower.other, follower.out);
      return rescaling.bias.has_value();
    case Opcode::kRelu:
      rescaling.activation = Activation::kRelu;
      return true;
    case Opcode::kGelu:
      rescaling.activation = Activation::kGelu;
      return true;
    case Opcode::kGeluTanh:
      rescaling.activation = Activation::kGeluTanh;
      return true;
    default:
      return false;
  }
}

}  // namespace

void FuseRescaling(Draft& draft, const PlannerOptions& /*options*/) {
  if (!HasStep<IntegerProduct>(draft)) return;
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* found = flow.Get<IntegerProduct>(index);
    if (found == nullptr || found->rescaling) continue;
    std::optional<Follower> last = WideFollower(flow, found->out);
    if (!last || last->opcode != Opcode::kCast) continue;
    last = WideFollower(flow, last->out);
    if (!last || last->opcode != Opcode::kMul) continue;
    std::optional<Rescaling> rescaling = ScalesOf(flow, *last);
    if (!rescaling) continue;
    while (const auto next = WideFollower(flow, last->out)) {
      if (!Absorb(draft, *next, *rescaling)) break;
      last = next;
    }
    IntegerProduct product = *found;
    product.rescaling = *std::move(rescaling);
    product.out = last->out;
    draft.steps[last->index].name = draft.steps[index].name;
    flow.Replace(last->index, std::move(product));
  }
}

}  // namespace graphlease::model
