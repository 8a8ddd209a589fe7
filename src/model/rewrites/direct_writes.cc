#include <optional>
#include <utility>
#include <variant>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"

namespace graphlease::model {
namespace {

bool CanWrite(const Operation& operation, const View& to) {
  if (const auto* norm = std::get_if<Norm>(&operation); norm && !norm->clamp)
    return IsDense(to) && IsComputeFloat(to.type);
  if (to.type != Writes(operation)[0]->type) return false;
  if (std::holds_alternative<Attention>(operation))
    return to.strides.back() == 1;
  // These then take each channel's plane in turn.
  const auto is_planar = [](const View& image) {
    return image.strides[image.rank() - 2] == 1;
  };
  if (IsOneOf<Pool, Resample>(operation) && to.rank() <= 4 && is_planar(to) &&
      is_planar(*Reads(operation)[0]))
    return true;
  return std::holds_alternative<Elementwise>(operation) || IsDense(to);
}

}  // namespace

void WriteDirectly(Draft& draft, const PlannerOptions& /*options*/) {
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* copy = flow.Get<Elementwise>(index);
    if (copy == nullptr || !IsCopy(*copy)) continue;
    const int producer = flow.ProducerIndex(copy->inputs[0]);
    if (producer < 0 || flow.SoleReader(copy->inputs[0]) != index) continue;
    Operation operation = draft.steps[producer].operation;
    View& out = *Writes(operation)[0];
    std::optional<View> to = Destination(draft, *copy);
    if (to.has_value()) to = Reshape(*to, out.dims);
    if (!to.has_value() || !CanWrite(operation, *to)) continue;
    out = *to;
    flow.Replace(producer, std::move(operation));
    flow.Remove(index);
  }
}

}  // namespace graphlease::model
