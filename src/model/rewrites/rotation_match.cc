// With an axis for the two members of a pair, a rotary embedding is
// x * cos + reversed x * sin * (-1, 1), in any order.

#include "src/model/rewrites/rotation_match.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "src/model/ir/number.h"
#include "src/model/ir/tensor.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/terms.h"
#include "src/tensor/expression.h"
#include "src/tensor/step_limits.h"

namespace graphlease::model {
namespace {

// A factor's input in `dims`, with [2, pairs] in place of the last.
std::optional<View> InPairs(const Elementwise& step, Factor factor, Dims dims,
                            Pairing pairing) {
  if (factor.opcode != Opcode::kInput) return std::nullopt;
  const bool halves = pairing == Pairing::kHalves;
  dims.back() /= 2;
  dims.insert(halves ? dims.end() - 1 : dims.end(), 2);
  const std::optional<View> pairs = Reshape(step.inputs[factor.input], dims);
  return pairs.has_value() && !halves ? TransposeMatrix(*pairs) : pairs;
}

// Whether factor * view is -1 for a pair's first member and 1 for its second.
bool AreSigns(const Draft& draft, const View& view, double factor) {
  const int member_axis = view.rank() - 2;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (axis != member_axis && !IsSameAlong(view, axis)) return false;
  }
  const std::byte* bytes = draft.buffers[view.buffer].host.get();
  const auto sign = [&](int64_t member) {
    const int64_t position = view.offset + member * view.strides[member_axis];
    return factor * Load(view.type, bytes, position).real;
  };
  return bytes != nullptr && sign(0) == -1 && sign(1) == 1;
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
    const std::optional<View> source =
        AsRows(step.inputs[direct.factors[x].input], dims);
    if (!source.has_value()) continue;
    const View reversed = Slice(views[x], views[x].rank() - 2, 1, 2, -1);
    std::array order = {2, 3, 4};
    do {
      if (AreSigns(draft, views[order[2]], across.coefficient) &&
          SameElements(views[order[0]], reversed))
        return Rotated{*source, {views[1 - x], views[order[1]], pairing}};
    } while (std::ranges::next_permutation(order).found);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Rotated> MatchRotation(const Draft& draft,
                                     const Elementwise& step,
                                     const Dims& dims) {
  std::optional<Polynomial> sum = AsPolynomial(step);
  if (!sum.has_value() || sum->size() != 2 || dims.back() % 2 != 0)
    return std::nullopt;
  Monomial& direct = sum->front();
  Monomial& across = sum->back();
  if (direct.factors.size() != 2) std::swap(direct, across);
  if (direct.factors.size() != 2 || across.factors.size() != 3 ||
      direct.coefficient != 1)
    return std::nullopt;
  for (const Pairing pairing : {Pairing::kHalves, Pairing::kNeighbours}) {
    if (auto found = MatchTerms(draft, step, direct, across, dims, pairing))
      return found;
  }
  return std::nullopt;
}

std::optional<Rotation> WithoutAxis(const Rotation& rotation, int axis) {
  const auto& [cos, sin, pairing] = rotation;
  if (!IsSameAlong(cos, axis) || !IsSameAlong(sin, axis)) return std::nullopt;
  return Rotation{Select(cos, axis, 0), Select(sin, axis, 0), pairing};
}

bool AreSame(const Rotation& a, const Rotation& b) {
  return a.pairing == b.pairing && SameElements(a.cos, b.cos) &&
         SameElements(a.sin, b.sin);
}

}  // namespace graphlease::model
