#include "src/model/rewrites/predicate_counts.h"

#include <optional>
#include <utility>

#include "src/model/ir/step.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {

void CountPredicates(Draft& draft, const PlannerOptions& /*options*/) {
  if (!HasStep<Reduce>(draft)) return;
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* found = flow.Get<Reduce>(index);
    if (found == nullptr || IsFloat(found->in.type) ||
        SizeOf(found->in.type) < 4)
      continue;
    const std::optional<Formula> cast = Trace(flow, {found->in}, Opcode::kCast);
    const std::optional<View> truths =
        cast.has_value() ? cast->operands[0].view : std::nullopt;
    if (!truths.has_value() || truths->type != DataType::kBool) continue;
    Reduce step = *found;
    step.in = *truths;
    flow.Replace(index, std::move(step));
  }
}

}  // namespace graphlease::model
