// With an axis for the two members of a pair, a rotary embedding is
// x * cos + reversed x * sin * (-1, 1), in any order.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/number.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/buffer_uses.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/model/rewrites/terms.h"
#include "src/tensor/expression.h"
#include "src/tensor/step_limits.h"

namespace graphlease::model {
namespace {

constexpr int kMemberAxis = 2;

struct Rotated {
  View source;  // [batch, heads, all that is rotated]
  Rotation rotation;
};

// A factor's input as [batch, heads, 2, pairs].
std::optional<View> InPairs(const Elementwise& step, Factor factor,
                            const Dims& dims, Pairing pairing) {
  if (factor.opcode != Opcode::kInput) return std::nullopt;
  const View& input = step.inputs[factor.input];
  if (pairing == Pairing::kHalves)
    return Reshape(input, {dims[0], dims[1], 2, dims[2] / 2});
  const std::optional<View> pairs =
      Reshape(input, {dims[0], dims[1], dims[2] / 2, 2});
  return pairs.has_value() ? TransposeMatrix(*pairs) : pairs;
}

bool IsSameAlong(const View& view, int axis) {
  return view.dims[axis] == 1 || view.strides[axis] == 0;
}

// Whether factor * view is -1 for a pair's first member and 1 for its second.
bool AreSigns(const Draft& draft, const View& view, double factor) {
  const std::byte* bytes = draft.buffers[view.buffer].host.get();
  const auto sign = [&](int64_t member) {
    const int64_t position = view.offset + member * view.strides[kMemberAxis];
    return factor * Load(view.type, bytes, position).real;
  };
  return bytes != nullptr && IsSameAlong(view, 0) && IsSameAlong(view, 1) &&
         IsSameAlong(view, 3) && sign(0) == -1 && sign(1) == 1;
}

// `direct` has x and cos, and `across` the reversed x, sin and the signs.
std::optional<Rotated> MatchTerms(const Draft& draft, const Elementwise& step,
                                  const Monomial& direct,
                                  const Monomial& across, const Dims& dims,
                                  Pairing pairing) {
  std::array<View, 5> views;
  for (int i = 0; i < std::ssize(views); ++i) {
    std::optional<View> view = InPairs(
        step, i < 2 ? direct.factors[i] : across.factors[i - 2], dims, pairing);
    if (!view.has_value()) return std::nullopt;
    views[i] = *std::move(view);
  }
  for (const int x : {0, 1}) {
    const View& cos = views[1 - x];
    const std::optional<View> source =
        AsRows(step.inputs[direct.factors[x].input], dims);
    if (!source.has_value() || source->type != step.out.type ||
        !IsSameAlong(cos, 1))
      continue;
    const View reversed = Slice(views[x], kMemberAxis, 1, 2, -1);
    std::array order = {2, 3, 4};
    do {
      const View& sin = views[order[1]];
      if (IsSameAlong(sin, 1) &&
          AreSigns(draft, views[order[2]], across.coefficient) &&
          SameElements(views[order[0]], reversed))
        return Rotated{*source,
                       {Select(cos, 1, 0), Select(sin, 1, 0), pairing}};
    } while (std::ranges::next_permutation(order).found);
  }
  return std::nullopt;
}

// If `step` fills `front`, the first elements of each head, with a rotation.
std::optional<Rotated> MatchStep(const Draft& draft, const Elementwise& step,
                                 const View& front) {
  std::optional<Polynomial> sum = AsPolynomial(step);
  if (!sum.has_value() || sum->size() != 2 || front.dims[2] % 2 != 0 ||
      !SameElements(step.out, front))
    return std::nullopt;
  Monomial& direct = sum->front();
  Monomial& across = sum->back();
  if (direct.factors.size() != 2) std::swap(direct, across);
  if (direct.factors.size() != 2 || across.factors.size() != 3 ||
      direct.coefficient != 1)
    return std::nullopt;
  for (const Pairing pairing : {Pairing::kHalves, Pairing::kNeighbours}) {
    if (auto found =
            MatchTerms(draft, step, direct, across, front.dims, pairing))
      return found;
  }
  return std::nullopt;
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

bool AreSame(const Rotation& a, const Rotation& b) {
  return a.pairing == b.pairing && SameElements(a.cos, b.cos) &&
         SameElements(a.sin, b.sin);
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
