#include "src/executor/ahead/key_forecast.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "src/executor/plan_key.h"
#include "src/model/ir/options.h"

namespace graphlease::executor {
namespace {

// Two runs fit any line, and the third tests it.
constexpr size_t kRuns = 3;

// Whether the numbers of the two keys have the same meanings.
bool AreAlike(PlanKeyView a, PlanKeyView b) {
  return std::ranges::equal(
      InputsOf(a), InputsOf(b),
      [](const model::PlanInput& x, const model::PlanInput& y) {
        return x.dims.size() == y.dims.size() &&
               x.value.size() == y.value.size();
      });
}

struct Point {
  int64_t x;
  int64_t y;
};

// The whole number at `x` on the line through `a` and `b`, if there is one.
// Host values may be any bits, which are no extents and could overflow.
std::optional<int64_t> OnLine(Point a, Point b, int64_t x) {
  constexpr int64_t kLimit = int64_t{1} << 31;
  for (const int64_t number : {a.x, a.y, b.x, b.y, x}) {
    if (number < 0 || number >= kLimit) return std::nullopt;
  }
  const int64_t rise = (x - a.x) * (b.y - a.y);
  if (a.x == b.x || rise % (b.x - a.x) != 0) return std::nullopt;
  return a.y + rise / (b.x - a.x);
}

}  // namespace

void KeyForecast::Note(PlanKeyView first, PlanKeyView later) {
  if (!runs_.empty() && !(AreAlike(first, runs_.back().first) &&
                          AreAlike(later, runs_.back().later)))
    runs_.clear();
  std::erase_if(runs_, [first](const Run& run) { return run.first == first; });
  if (runs_.size() == kRuns) runs_.erase(runs_.begin());
  runs_.push_back({{first.begin(), first.end()}, {later.begin(), later.end()}});
}

std::optional<PlanKey> KeyForecast::Guess(PlanKeyView first) const {
  if (runs_.size() < kRuns || !AreAlike(first, runs_.back().first))
    return std::nullopt;
  PlanKey key(runs_.back().later.size());
  for (size_t i = 0; i < key.size(); ++i) {
    const std::optional<int64_t> number = GuessAt(i, first);
    if (!number.has_value()) return std::nullopt;
    key[i] = *number;
  }
  return key;
}

std::optional<int64_t> KeyForecast::GuessAt(size_t position,
                                            PlanKeyView first) const {
  const auto point = [position](const Run& run, size_t i) {
    return Point{run.first[i], run.later[position]};
  };
  const Run& base = runs_[0];
  const auto other = std::ranges::find_if(runs_, [&](const Run& run) {
    return run.later[position] != base.later[position];
  });
  if (other == runs_.end()) return base.later[position];
  for (size_t i = 0; i < first.size(); ++i) {
    const auto at = [&](int64_t x) {
      return OnLine(point(base, i), point(*other, i), x);
    };
    if (std::ranges::all_of(runs_, [&](const Run& run) {
          return at(run.first[i]) == run.later[position];
        }))
      return at(first[i]);
  }
  return std::nullopt;
}

}  // namespace graphlease::executor
