// Only what a product or a step on images reads or writes is narrowed. So
// masks, variances and sums that bypass those keep the range of float32.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {
namespace {

constexpr DataType kWide = DataType::kFloat32;
constexpr DataType kNarrow = DataType::kFloat16;

enum class Need : uint8_t { kEither, kNarrowed, kUnchanged };

// What `operation` needs of one of its own views.
Need NeedOf(const Operation& operation, const View* view) {
  if (view->type != kWide) return Need::kUnchanged;
  if (const auto* attention = std::get_if<Attention>(&operation)) {
    return attention->mask.has_value() && view == &*attention->mask
               ? Need::kUnchanged
               : Need::kNarrowed;
  }
  if (const auto* resample = std::get_if<Resample>(&operation)) {
    return view == &resample->in || view == &resample->out ? Need::kNarrowed
                                                           : Need::kUnchanged;
  }
  if (const auto* pool = std::get_if<Pool>(&operation)) {
    // The others also add up the powers of LpPool and LRN.
    return pool->pooling == Pooling::kMax || pool->pooling == Pooling::kMean
               ? Need::kNarrowed
               : Need::kUnchanged;
  }
  if (std::holds_alternative<MatMul>(operation) ||
      std::holds_alternative<Convolution>(operation))
    return Need::kNarrowed;
  const bool converts = std::holds_alternative<Elementwise>(operation) ||
                        std::holds_alternative<Norm>(operation);
  return converts ? Need::kEither : Need::kUnchanged;
}

// Narrows each scratch buffer that a product uses and every other user allows.
void NarrowInPlace(Draft& draft) {
  std::vector<Need> needs(draft.buffers.size(), Need::kEither);
  for (const Step& step : draft.steps) {
    const auto note = [&](const View* view) {
      needs[view->buffer] =
          std::max(needs[view->buffer], NeedOf(step.operation, view));
    };
    std::ranges::for_each(Reads(step.operation), note);
    std::ranges::for_each(Writes(step.operation), note);
  }
  const auto narrow = [&](View* view) {
    if (needs[view->buffer] == Need::kNarrowed &&
        draft.Is(BufferKind::kScratch, *view)) {
      view->type = draft.buffers[view->buffer].type = kNarrow;
    }
  };
  for (Step& step : draft.steps) {
    std::ranges::for_each(Reads(step.operation), narrow);
    std::ranges::for_each(Writes(step.operation), narrow);
  }
}

// Gives products a narrow twin of each buffer that had to stay wide.
void AddTwins(Draft& draft) {
  std::vector<std::optional<View>> twins(draft.buffers.size());
  std::vector<Step> steps;
  steps.reserve(draft.steps.size());
  for (Step& step : draft.steps) {
    for (View* view : Reads(step.operation)) {
      if (NeedOf(step.operation, view) != Need::kNarrowed) continue;
      const View whole = draft.Whole(view->buffer);
      std::optional<View>& twin = twins[view->buffer];
      if (!twin.has_value()) twin = draft.StackWeights({&whole, 1}, kNarrow);
      if (!twin.has_value()) {
        twin = draft.AddScratch(kNarrow, whole.dims);
        steps.push_back({step.name, MakeCopy(whole, *twin)});
      }
      view->buffer = twin->buffer;
      view->type = kNarrow;
    }
    View* out = Writes(step.operation)[0];
    std::optional<Step> widening;
    if (NeedOf(step.operation, out) == Need::kNarrowed) {
      const View narrow = draft.AddScratch(kNarrow, out->dims);
      widening = {step.name, MakeCopy(narrow, *out)};
      *out = narrow;
    }
    steps.push_back(std::move(step));
    if (widening.has_value()) steps.push_back(*std::move(widening));
  }
  draft.steps = std::move(steps);
}

}  // namespace

void ApplyPrecision(Draft& draft, const PlannerOptions& options) {
  if (options.precision != Precision::kFloat16) return;
  NarrowInPlace(draft);
  AddTwins(draft);
}

}  // namespace graphlease::model
