#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/buffer_uses.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/model/rewrites/rotation_match.h"

namespace graphlease::model {
namespace {

// If `step` fills `front`, the first elements of each head, with a rotation.
std::optional<Rotated> MatchStep(const Draft& draft, const Elementwise& step,
                                 const View& front) {
  if (!SameElements(step.out, front)) return std::nullopt;
  const std::optional<Rotated> found = MatchRotation(draft, step, front.dims);
  if (!found.has_value() || found->source.type != step.out.type)
    return std::nullopt;
  const std::optional<Rotation> rotation = WithoutAxis(found->rotation, 1);
  if (!rotation.has_value()) return std::nullopt;
  return Rotated{found->source, *rotation};
}

// One step rotates all of `heads`, or one their front and the next copies the
// rest from the same source.
std::optional<Rotated> MatchHeads(const Dataflow& flow, const BufferUses& uses,
                                  const View& heads) {
  const std::span<const int> writers = uses.Writers(heads);
  if (writers.empty() || writers.size() > 2 || flow.SoleReader(heads) < 0 ||
      !flow.draft().Is(BufferKind::kScratch, heads))
    return std::nullopt;
  const auto* first = flow.Get<Elementwise>(writers.front());
  const auto* last = flow.Get<Elementwise>(writers.back());
  if (first == nullptr || last == nullptr) return std::nullopt;
  const int64_t size = heads.dims[2];
  const int64_t turned = first->out.count() / (heads.count() / size);
  if (turned == 0 || turned > size || (turned == size) != (first == last))
    return std::nullopt;
  std::optional<Rotated> found =
      MatchStep(flow.draft(), *first, Slice(heads, 2, 0, turned));
  if (!found.has_value() || turned == size) return found;
  found->source.dims[2] = size;
  const auto rest = [&](const View& view) {
    return Slice(view, 2, turned, size - turned);
  };
  return IsCopy(*last) && SameElements(last->out, rest(heads)) &&
                 SameElements(last->inputs[0], rest(found->source))
             ? found
             : std::nullopt;
}

}  // namespace

void FuseRotations(Draft& draft, const PlannerOptions& /*options*/) {
  if (!HasStep<CachedAttention>(draft)) return;
  const BufferUses uses(draft);
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* found = flow.Get<CachedAttention>(index);
    if (found == nullptr) continue;
    const std::optional<Rotated> q = MatchHeads(flow, uses, found->q);
    const std::optional<Rotated> k = MatchHeads(flow, uses, found->keys->entry);
    if (!q.has_value() || !k.has_value() || !AreSame(q->rotation, k->rotation))
      continue;
    const std::array writers = {uses.Writers(found->q),
                                uses.Writers(found->keys->entry)};
    CachedAttention fused = *found;
    fused.q = q->source;
    fused.keys->entry = k->source;
    fused.rotation = q->rotation;
    flow.Replace(index, std::move(fused));
    // A single writer has gone with its reader.
    for (const std::span<const int> steps : writers) {
      for (const int step : steps) {
        if (flow.Get<Elementwise>(step) != nullptr) flow.Remove(step);
      }
    }
  }
}

}  // namespace graphlease::model
