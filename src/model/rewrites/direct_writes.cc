#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>
#include <variant>

#include "src/model/draft.h"
#include "src/model/planner.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/rewrites.h"
#include "src/model/step.h"
#include "src/model/tensor.h"
#include "src/model/view.h"

namespace graphlease::model {
namespace {

// If `copy` moves each element of the dense `out` exactly once, where they go.
std::optional<View> Destination(const Elementwise& copy, const View& out) {
  const View& from = copy.inputs[0];
  Dims order(from.dims.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&from](int64_t axis) { return from.strides[axis]; });
  if (from.count() != out.count() || !IsDense(Permute(from, order)))
    return std::nullopt;
  return Reshape(Permute(copy.out, order), out.dims);
}

bool CanWrite(const Operation& operation, const View& to) {
  if (std::holds_alternative<Norm>(operation))
    return IsDense(to) && IsComputeFloat(to.type);
  if (to.type != Writes(operation)[0]->type) return false;
  if (std::holds_alternative<Attention>(operation))
    return to.strides.back() == 1;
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
    const std::optional<View> to = Destination(*copy, out);
    if (!to.has_value() || !CanWrite(operation, *to)) continue;
    out = *to;
    flow.Replace(producer, std::move(operation));
    flow.Remove(index);
  }
}

}  // namespace graphlease::model
