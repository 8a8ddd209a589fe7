#include <algorithm>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/rewrites.h"

namespace graphlease::model {

void RemoveDeadSteps(Draft& draft, const PlannerOptions& /*options*/) {
  std::vector<bool> needed(draft.buffers.size());
  const auto is_dead = [&](const Step& step) {
    return std::ranges::none_of(Writes(step.operation), [&](const View* view) {
      return needed[view->buffer] || draft.Is(BufferKind::kOutput, *view);
    });
  };
  for (auto step = draft.steps.rbegin(); step != draft.steps.rend(); ++step) {
    if (is_dead(*step)) continue;
    for (const View* view : Reads(step->operation)) needed[view->buffer] = true;
  }
  std::erase_if(draft.steps, is_dead);
}

}  // namespace graphlease::model
