#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>

#include "src/model/ir/draft.h"
#include "src/model/ir/number.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {
namespace {

// The part of `data` that `indices` name along `axis`, if it is a slice.
std::optional<View> SliceAt(const Draft& draft, const View& data,
                            const View& indices, int axis) {
  const std::byte* bytes = draft.buffers[indices.buffer].host.get();
  // A norm looks up a weight's rows by itself.
  if (bytes == nullptr || !IsDense(indices) ||
      draft.Is(BufferKind::kWeight, data))
    return std::nullopt;
  const auto index = [&](int64_t i) {
    return Load(indices.type, bytes, indices.offset + i).integer;
  };
  const auto is_inside = [&](int64_t i) {
    return index(i) >= 0 && index(i) < data.dims[axis];
  };
  const int64_t count = indices.count();
  if (!is_inside(0) || !is_inside(count - 1)) return std::nullopt;
  const int64_t start = index(0);
  const int64_t step = count > 1 ? (index(count - 1) - start) / (count - 1) : 1;
  for (int64_t i = 1; i < count; ++i) {
    if (index(i) != start + i * step) return std::nullopt;
  }
  return Slice(data, axis, start, count, step);
}

std::optional<View> SourceOf(const Draft& draft, const Operation& operation) {
  if (const auto* gather = std::get_if<Gather>(&operation))
    return SliceAt(draft, gather->data, gather->indices, gather->axis);
  const auto* elements = std::get_if<GatherElements>(&operation);
  if (elements == nullptr ||
      elements->data.count() != elements->data.dims[elements->axis])
    return std::nullopt;
  return SliceAt(draft, elements->data, elements->indices, elements->axis);
}

}  // namespace

void SliceRegularGathers(Draft& draft, const PlannerOptions& /*options*/) {
  for (Step& step : draft.steps) {
    const std::optional<View> source = SourceOf(draft, step.operation);
    if (!source.has_value()) continue;
    const View out = *Writes(step.operation)[0];
    if (const std::optional<View> from = Reshape(*source, out.dims))
      step.operation = MakeCopy(*from, out);
  }
}

}  // namespace graphlease::model
