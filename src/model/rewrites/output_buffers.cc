// Where a scratch buffer is copied whole to an output, every view of it moves
// into that output, and the copy goes.

#include <optional>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"

namespace graphlease::model {
namespace {

// Where each scratch buffer's elements are to lie.
using Homes = std::unordered_map<BufferId, View>;

Homes FindHomes(const Draft& draft) {
  Homes homes;
  for (const Step& step : draft.steps) {
    const auto* copy = std::get_if<Elementwise>(&step.operation);
    if (copy == nullptr || !IsCopy(*copy) ||
        !draft.Is(BufferKind::kOutput, copy->out) ||
        !draft.Is(BufferKind::kScratch, copy->inputs[0]) ||
        copy->inputs[0].type != copy->out.type || !draft.IsWhole(copy->out))
      continue;
    if (std::optional<View> home = Destination(draft, *copy))
      homes.try_emplace(copy->inputs[0].buffer, *std::move(home));
  }
  return homes;
}

// Only our own kernels, which take an output's address as it is.
bool CanMove(const Operation& user, const View& view, const View& home) {
  const std::optional<View> moved = Compose(home, view);
  if (!moved.has_value()) return false;
  if (std::holds_alternative<Attention>(user))
    return moved->strides.back() == view.strides.back();
  return std::holds_alternative<Elementwise>(user) ||
         std::holds_alternative<Scatter>(user);
}

template <typename Visit>
void ForEachViewWithHome(Draft& draft, Homes& homes, Visit visit) {
  for (Step& step : draft.steps) {
    const auto visit_if_found = [&](View* view) {
      if (const auto found = homes.find(view->buffer); found != homes.end())
        visit(step.operation, *view, found->second);
    };
    for (View* view : Reads(step.operation)) visit_if_found(view);
    for (View* view : Writes(step.operation)) visit_if_found(view);
  }
}

}  // namespace

void KeepResultsInOutputs(Draft& draft, const PlannerOptions& /*options*/) {
  Homes homes = FindHomes(draft);
  if (homes.empty()) return;
  ForEachViewWithHome(
      draft, homes,
      [&homes](const Operation& user, const View& view, const View& home) {
        if (!CanMove(user, view, home)) homes.erase(view.buffer);
      });
  ForEachViewWithHome(draft, homes,
                      [](const Operation&, View& view, const View& home) {
                        view = Compose(home, view).value();
                      });
  std::erase_if(draft.steps, [](const Step& step) {
    const auto* copy = std::get_if<Elementwise>(&step.operation);
    return copy != nullptr && IsCopy(*copy) &&
           SameElements(copy->inputs[0], copy->out);
  });
}

}  // namespace graphlease::model
