// Two views of one buffer that differ only in their offsets are one view with
// another axis of extent two.

#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "src/model/host/emitter.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/number.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

Scaled StripNegation(const Dataflow& flow, const View& view) {
  const std::optional<Formula> negation = Trace(flow, {view}, Opcode::kNeg);
  const std::optional<View> source =
      negation.has_value() ? negation->operands[0].view : std::nullopt;
  return source.has_value() && source->type == view.type ? Scaled{*source, -1}
                                                         : Scaled{view};
}

// With the new axis last but one.
std::optional<View> Pair(const View& first, View second) {
  const int64_t distance = second.offset - first.offset;
  second.offset = first.offset;
  if (first.dims != second.dims || !SameElements(first, second))
    return std::nullopt;
  const int axis = first.rank() - 1;
  View pair = InsertAxis(first, axis);
  pair.dims[axis] = 2;
  pair.strides[axis] = distance;
  return pair;
}

std::optional<Elementwise> Join(const Dataflow& flow, const Elementwise& first,
                                const Elementwise& second) {
  Draft& draft = flow.draft();
  const DataType type = first.out.type;
  if (first.out.buffer != second.out.buffer || !IsCopy(first) ||
      !IsCopy(second) || !IsFloat(type) || first.out.rank() == 0 ||
      first.out.rank() == kMaxRank)
    return std::nullopt;
  const Scaled a = StripNegation(flow, first.inputs[0]);
  const Scaled b = StripNegation(flow, second.inputs[0]);
  const std::optional<View> from = Pair(a.view, b.view);
  const std::optional<View> to = Pair(first.out, second.out);
  if (!from.has_value() || !to.has_value()) return std::nullopt;
  Dims order(to->dims.size());
  std::iota(order.begin(), order.end(), 0);
  if (!IsDense(*to)) order = MemoryOrder(*to);
  if (!draft.IsWhole(Permute(*to, order))) return std::nullopt;

  Elementwise joined = MakeCopy(Permute(*from, order), Permute(*to, order));
  if (a.factor == 1 && b.factor == 1) return joined;
  std::vector<Step> none;
  const View signs =
      Emitter(draft, none, "")
          .Generate(type, {2, 1},
                    [&](int64_t i) { return Number{(i == 0 ? a : b).factor}; })
          .value();
  const uint8_t sign = AppendInput(
      joined, Permute(Broadcast(signs, to->dims).value(), order), type);
  joined.expression.push_back({Opcode::kMul, type, {0, sign}});
  return joined;
}

}  // namespace

void JoinHalves(Draft& draft, const PlannerOptions& /*options*/) {
  Dataflow flow(draft);
  for (int index = 1; index < flow.size(); ++index) {
    const auto* first = flow.Get<Elementwise>(index - 1);
    const auto* second = flow.Get<Elementwise>(index);
    if (first == nullptr || second == nullptr) continue;
    if (std::optional<Elementwise> joined = Join(flow, *first, *second)) {
      flow.Replace(index, *std::move(joined));
      flow.Remove(index - 1);
    }
  }
}

}  // namespace graphlease::model
