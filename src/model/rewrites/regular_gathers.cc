#include <cstddef>
#include <cstdint>
#include <optional>

#include "src/model/ir/draft.h"
#include "src/model/ir/number.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

struct Progression {
  int64_t start = 0;
  int64_t step = 0;
};

// If the vector is known, evenly spaced, and from zero to below `extent`.
std::optional<Progression> ProgressionOf(const Draft& draft, const View& line,
                                         int64_t extent) {
  const std::byte* bytes = draft.buffers[line.buffer].host.get();
  if (bytes == nullptr) return std::nullopt;
  const auto index = [&](int64_t i) {
    return Load(line.type, bytes, line.offset + i * line.strides[0]).integer;
  };
  const auto is_inside = [&](int64_t i) {
    return index(i) >= 0 && index(i) < extent;
  };
  const int64_t count = line.count();
  if (!is_inside(0) || !is_inside(count - 1)) return std::nullopt;
  const int64_t start = index(0);
  const int64_t step = count > 1 ? (index(count - 1) - start) / (count - 1) : 1;
  for (int64_t i = 1; i < count; ++i) {
    if (index(i) != start + i * step) return std::nullopt;
  }
  return Progression{start, step};
}

// The part of `data` that `indices` name along `axis`, if it is a slice.
std::optional<View> SliceAt(const Draft& draft, const View& data,
                            const View& indices, int axis) {
  if (!IsDense(indices)) return std::nullopt;
  const std::optional<Progression> found = ProgressionOf(
      draft, Reshape(indices, {indices.count()}).value(), data.dims[axis]);
  if (!found.has_value()) return std::nullopt;
  return Slice(data, axis, found->start, indices.count(), found->step);
}

// Adds `term` to `places`, a view whose positions stand for indices, if the
// term is a progression along one axis.
bool AddProgression(const Draft& draft, const View& term, int64_t extent,
                    View& places) {
  View line = {term.buffer, term.type, term.offset, {1}, {0}};
  int along = -1;
  for (int axis = 0; axis < term.rank(); ++axis) {
    if (term.dims[axis] == 1 || term.strides[axis] == 0) continue;
    if (along >= 0) return false;
    along = axis;
    line.dims[0] = term.dims[axis];
    line.strides[0] = term.strides[axis];
  }
  const std::optional<Progression> found = ProgressionOf(draft, line, extent);
  if (!found.has_value() || found->step < 0) return false;
  places.offset += found->start;
  if (along >= 0) places.strides[along] += found->step;
  return true;
}

// For indices that are a sum of progressions, as row * length + column. The
// host leaves a large one of those to the device.
std::optional<View> GridAt(const Dataflow& flow, const Gather& gather) {
  const auto& [data, indices, axis, out] = gather;
  const auto* sum = flow.Producer<Elementwise>(indices);
  if (sum == nullptr || sum->expression.back().opcode != Opcode::kAdd ||
      indices.type != DataType::kInt64)
    return std::nullopt;
  const int64_t extent = data.dims[axis];
  View places = {.dims = indices.dims, .strides = Dims(indices.dims.size(), 0)};
  for (int i = 0; i < 2; ++i) {
    const Instruction& leaf =
        sum->expression[sum->expression.back().operands[i]];
    if (leaf.opcode == Opcode::kConstant && leaf.integer >= 0 &&
        leaf.integer < extent) {
      places.offset += leaf.integer;
      continue;
    }
    const std::optional<View> term =
        leaf.opcode == Opcode::kInput
            ? Compose(sum->inputs[leaf.operands[0]], indices)
            : std::nullopt;
    if (!term.has_value() || term->type != indices.type ||
        !AddProgression(flow.draft(), *term, extent, places))
      return std::nullopt;
  }
  if (PositionOf(places, places.count() - 1) >= extent) return std::nullopt;
  View grid = Select(data, axis, places.offset);
  for (int64_t& stride : places.strides) stride *= data.strides[axis];
  grid.dims.insert(grid.dims.begin() + axis, places.dims.begin(),
                   places.dims.end());
  grid.strides.insert(grid.strides.begin() + axis, places.strides.begin(),
                      places.strides.end());
  return grid;
}

std::optional<View> SourceOf(const Dataflow& flow, int index) {
  const Draft& draft = flow.draft();
  // A norm looks up a weight's rows by itself.
  if (const auto* gather = flow.Get<Gather>(index)) {
    if (draft.Is(BufferKind::kWeight, gather->data)) return std::nullopt;
    return draft.Is(BufferKind::kWeight, gather->indices)
               ? SliceAt(draft, gather->data, gather->indices, gather->axis)
               : GridAt(flow, *gather);
  }
  const auto* elements = flow.Get<GatherElements>(index);
  if (elements == nullptr || draft.Is(BufferKind::kWeight, elements->data) ||
      elements->data.count() != elements->data.dims[elements->axis])
    return std::nullopt;
  return SliceAt(draft, elements->data, elements->indices, elements->axis);
}

}  // namespace

void SliceRegularGathers(Draft& draft, const PlannerOptions& /*options*/) {
  if (!HasStep<Gather>(draft) && !HasStep<GatherElements>(draft)) return;
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const std::optional<View> source = SourceOf(flow, index);
    if (!source.has_value()) continue;
    const View out = *Writes(draft.steps[index].operation)[0];
    if (const std::optional<View> from = Reshape(*source, out.dims))
      flow.Replace(index, MakeCopy(*from, out));
  }
}

}  // namespace graphlease::model
