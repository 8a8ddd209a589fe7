// Exporters repeat each key and value head for its group of query heads, by
// broadcasting along a new axis and copying.

#include <cstdint>
#include <optional>
#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// The first head of each `group`, if the others are copies of it.
std::optional<View> DistinctHeads(const Dataflow& flow, const View& heads,
                                  int64_t group) {
  const View grouped = Reshape(heads, {heads.dims[0], heads.dims[1] / group,
                                       group, heads.dims[2], heads.dims[3]})
                           .value();
  const std::optional<Formula> copy = Trace(flow, {grouped}, Opcode::kCast);
  const std::optional<View> source =
      copy.has_value() ? copy->operands[0].view : std::nullopt;
  if (!source.has_value() || source->type != heads.type ||
      source->strides[2] != 0 || source->strides[4] != 1)
    return std::nullopt;
  return Select(*source, 2, 0);
}

std::optional<Attention> WithDistinctHeads(const Dataflow& flow,
                                           const Attention& attention) {
  if (flow.Producer<Elementwise>(attention.k) == nullptr) return std::nullopt;
  const int64_t heads = attention.k.dims[1];
  for (int64_t group = heads; group > 1; --group) {
    if (heads % group != 0) continue;
    std::optional<View> k = DistinctHeads(flow, attention.k, group);
    std::optional<View> v = DistinctHeads(flow, attention.v, group);
    if (!k.has_value() || !v.has_value()) continue;
    Attention result = attention;
    result.k = *std::move(k);
    result.v = *std::move(v);
    return result;
  }
  return std::nullopt;
}

}  // namespace

void ShareGroupedHeads(Draft& draft, const PlannerOptions& /*options*/) {
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* attention = flow.Get<Attention>(index);
    if (attention == nullptr) continue;
    if (std::optional<Attention> shared = WithDistinctHeads(flow, *attention))
      flow.Replace(index, *std::move(shared));
  }
}

}  // namespace graphlease::model
