// A fixed cache is a Scatter of one key, and a growing one a concatenation: a
// copy of the past, and a step that writes the last key.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <variant>

#include "absl/container/inlined_vector.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/buffer_uses.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/step_limits.h"

namespace graphlease::model {
namespace {

constexpr int kKeyAxis = 2;

struct FoundUpdate {
  CacheUpdate update;
  std::optional<View> position;
  // The Scatter or the copy of the past.
  int main_step = -1;
  // In a cache that grows, the step that writes the last key.
  int entry_step = -1;
};

// `view`, which has the axes of `from`, with those of `to` instead. `from` and
// `to` must visit the same elements, by the same axes in any order.
std::optional<View> Rearrange(const View& view, const View& from,
                              const View& to) {
  View result = {view.buffer, view.type, view.offset, Dims(to.dims.size(), 1),
                 Dims(to.dims.size(), 0)};
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (to.dims[axis] == 1) continue;
    int same = 0;
    while (same < from.rank() && (from.dims[same] != to.dims[axis] ||
                                  from.strides[same] != to.strides[axis]))
      ++same;
    if (same == from.rank()) return std::nullopt;
    result.dims[axis] = view.dims[same];
    result.strides[axis] = view.strides[same];
  }
  return result;
}

std::optional<FoundUpdate> MatchFixed(const Scatter& scatter,
                                      const View& present) {
  const View& out = scatter.out;
  if (scatter.reduction.has_value() || out.count() != present.count() ||
      out.dims[scatter.axis] != present.dims[kKeyAxis] ||
      out.strides[scatter.axis] != present.strides[kKeyAxis])
    return std::nullopt;
  const std::optional<View> past = Rearrange(scatter.data, out, present);
  const std::optional<View> entry = Rearrange(scatter.updates, out, present);
  const std::optional<View> indices = Rearrange(scatter.indices, out, present);
  if (!past || !entry || !indices ||
      entry->dims != Slice(present, kKeyAxis, 0, 1).dims ||
      past->strides[3] != 1 || entry->strides[3] != 1 ||
      indices->strides[1] != 0 || indices->strides[3] != 0)
    return std::nullopt;
  return FoundUpdate{{Select(*entry, kKeyAxis, 0), *past, present},
                     Select(Select(Select(*indices, 3, 0), 2, 0), 1, 0)};
}

std::optional<FoundUpdate> MatchGrowing(const Dataflow& flow, int copy_index,
                                        int entry_index, const View& present) {
  const int64_t keys = present.dims[kKeyAxis];
  const View earlier = Slice(present, kKeyAxis, 0, keys - 1);
  const View last = Select(present, kKeyAxis, keys - 1);
  const auto* copy = flow.Get<Elementwise>(copy_index);
  const View& written = *Writes(flow.draft().steps[entry_index].operation)[0];
  if (copy == nullptr || !IsCopy(*copy) ||
      copy->inputs[0].type != present.type ||
      !SameElements(copy->out, earlier) || !SameElements(written, last))
    return std::nullopt;
  const std::optional<View> past = AsRows(copy->inputs[0], earlier.dims);
  if (!past.has_value()) return std::nullopt;
  return FoundUpdate{{last, *past, present}, {}, copy_index, entry_index};
}

// The update that fills all of `present` for the attention at `index`.
std::optional<FoundUpdate> MatchUpdate(const Dataflow& flow,
                                       const BufferUses& uses, int index,
                                       const View& present) {
  const std::span<const int> writers = uses.Writers(present);
  if (writers.empty() || writers.size() > 2 ||
      uses.Readers(present).front() != index ||
      !flow.draft().IsWhole(Permute(present, MemoryOrder(present))))
    return std::nullopt;
  if (writers.size() == 2) {
    std::optional<FoundUpdate> found =
        MatchGrowing(flow, writers[0], writers[1], present);
    return found ? found : MatchGrowing(flow, writers[1], writers[0], present);
  }
  const auto* scatter = flow.Get<Scatter>(writers[0]);
  if (scatter == nullptr) return std::nullopt;
  std::optional<FoundUpdate> found = MatchFixed(*scatter, present);
  if (found.has_value()) found->main_step = writers[0];
  return found;
}

// Takes the last key from where it was copied from, and returns true, or else
// has its step write it to a buffer of its own.
bool DetachEntry(Dataflow& flow, int index, View& entry) {
  const auto* copy = flow.Get<Elementwise>(index);
  if (copy != nullptr && IsCopy(*copy) && copy->inputs[0].type == entry.type) {
    if (std::optional<View> source = AsRows(copy->inputs[0], entry.dims)) {
      entry = *std::move(source);
      return true;
    }
  }
  entry = flow.draft().AddScratch(entry.type, entry.dims);
  Operation operation = flow.draft().steps[index].operation;
  View& out = *Writes(operation)[0];
  out = DenseView(entry.buffer, entry.type, out.dims);
  flow.Replace(index, std::move(operation));
  return false;
}

bool SuitsKernel(const Attention& attention) {
  const Dims& dims = attention.q.dims;
  return dims[2] == 1 && dims[3] % 8 == 0 && dims[3] <= kMaxCachedHeadSize &&
         std::max(dims[0], dims[1]) <= kMaxCachedAttentionExtent &&
         attention.k.dims[kKeyAxis] > 1 &&
         attention.k.dims[kKeyAxis] <= kMaxCachedKeys &&
         attention.k.buffer != attention.v.buffer;
}

bool HaveOnePosition(const FoundUpdate& keys, const FoundUpdate& values) {
  return keys.position && values.position
             ? SameElements(*keys.position, *values.position)
             : !keys.position && !values.position;
}

// Returns whether it fused.
bool Fuse(Dataflow& flow, const BufferUses& uses, int index) {
  Draft& draft = flow.draft();
  Attention attention = *flow.Get<Attention>(index);
  // A single head is repeated for all queries without a copy.
  if (attention.k.strides[1] == 0 && attention.v.strides[1] == 0)
    attention.k.dims[1] = attention.v.dims[1] = 1;
  std::optional<FoundUpdate> keys = MatchUpdate(flow, uses, index, attention.k);
  std::optional<FoundUpdate> values =
      MatchUpdate(flow, uses, index, attention.v);
  if (!keys || !values || !HaveOnePosition(*keys, *values) ||
      std::ranges::count(uses.Readers(attention.k), index) > 1 ||
      std::ranges::count(uses.Readers(attention.v), index) > 1)
    return false;

  absl::InlinedVector<int, 4> absorbed;
  for (FoundUpdate* found : {&*keys, &*values}) {
    absorbed.push_back(found->main_step);
    if (found->entry_step >= 0 &&
        DetachEntry(flow, found->entry_step, found->update.entry))
      absorbed.push_back(found->entry_step);
  }
  CachedAttention cached = {.q = Select(attention.q, 2, 0),
                            .keys = keys->update,
                            .values = values->update,
                            .position = keys->position,
                            .scale = attention.scale,
                            .fill_threshold = attention.fill_threshold,
                            .zero_rows = attention.zero_rows,
                            .extras = attention.extras,
                            .out = Select(attention.out, 2, 0)};
  if (attention.mask.has_value()) cached.mask = Select(*attention.mask, 2, 0);
  // An index out of range is reported under this name.
  if (cached.position.has_value())
    draft.steps[index].name = draft.steps[keys->main_step].name;
  // With two writers for a moment, the caches' steps are not taken for dead.
  flow.Replace(index, std::move(cached));
  for (const int step : absorbed) flow.Remove(step);
  return true;
}

// Has the step at `index` write in the type that its result is only cast to.
void AbsorbCast(Dataflow& flow, const BufferUses& uses, int index) {
  const View& out = flow.Get<CachedAttention>(index)->out;
  if (flow.ProducerIndex(out) != index) return;
  const int reader = flow.SoleReader(out);
  const auto* cast = flow.Get<Elementwise>(reader);
  if (cast == nullptr || !IsCopy(*cast) || !IsComputeFloat(cast->out.type) ||
      !flow.draft().Is(BufferKind::kScratch, out) ||
      !SameElements(cast->inputs[0], out))
    return;
  // It may write the last key of a later cache, whose match needs it in place.
  if (uses.Writers(cast->out).size() > 1) return;
  std::optional<View> to = AsRows(cast->out, out.dims);
  if (!to.has_value()) return;
  CachedAttention cached = *flow.Get<CachedAttention>(index);
  cached.out = *std::move(to);
  flow.Replace(index, std::move(cached));
  flow.Remove(reader);
}

}  // namespace

void FuseCacheUpdates(Draft& draft, const PlannerOptions& /*options*/) {
  const auto is_candidate = [](const Step& step) {
    const auto* attention = std::get_if<Attention>(&step.operation);
    return attention != nullptr && SuitsKernel(*attention);
  };
  if (std::ranges::none_of(draft.steps, is_candidate)) return;
  const BufferUses uses(draft);
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    if (is_candidate(draft.steps[index]) && Fuse(flow, uses, index))
      AbsorbCast(flow, uses, index);
  }
}

}  // namespace graphlease::model
