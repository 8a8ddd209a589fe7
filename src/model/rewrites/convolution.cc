#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/image_steps.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/expression.h"
#include "src/tensor/row_pitch.h"
#include "src/tensor/sliding_window.h"

namespace graphlease::model {
namespace {

// The input as [batch, windows..., channels, taps...], if no two windows
// overlap and none has padding.
std::optional<View> PatchesOf(const Convolution& step) {
  View patches = step.in;
  for (size_t i = 0; i < step.form.window.size(); ++i) {
    const WindowAxis& axis = step.form.window[i];
    if (axis.pad_before != 0 || axis.pad_after != 0 ||
        axis.span() > axis.stride)
      return std::nullopt;
    patches.dims.push_back(axis.taps);
    patches.strides.push_back(step.in.strides[i + 1] * axis.dilation);
    patches = Slice(patches, static_cast<int>(i) + 1, 0, step.out.dims[i + 1],
                    axis.stride);
  }
  return patches;
}

void MakeProduct(Dataflow& flow, int index, const Convolution step) {
  if (step.form.transposed || step.form.groups != 1 ||
      (step.bias.has_value() && !IsDense(*step.bias)))
    return;
  const int64_t n = step.out.dims.back();
  const int64_t m = step.out.count() / n;
  const int64_t k = step.filter.count() / n;
  const std::optional<View> patches = PatchesOf(step);
  const std::optional<View> b = Reshape(ChannelsFirst(step.filter), {n, k});
  if (!patches.has_value() || !b.has_value()) return;
  std::optional<View> a = Reshape(*patches, {m, k});
  if (!a.has_value()) {
    // Only where the convolution would need a copy too.
    if (IsDense(step.in)) return;
    const View copy = flow.draft().AddScratch(patches->type, patches->dims);
    flow.InsertBefore(
        index, {flow.draft().steps[index].name, MakeCopy(*patches, copy)});
    a = DenseView(copy.buffer, copy.type, {m, k});
  }
  flow.Replace(
      index, MatMul{.a = *a,
                    .b = TransposeMatrix(*b),
                    .bias = step.bias,
                    .out = DenseView(step.out.buffer, step.out.type, {m, n})});
}

bool Absorb(const Follower& follower, Convolution& step) {
  if (step.form.activation != Activation::kNone ||
      follower.out.type != step.out.type)
    return false;
  if (follower.opcode == Opcode::kRelu) {
    step.form.activation = Activation::kRelu;
    return true;
  }
  const std::optional<View>& term = follower.other.view;
  if (follower.opcode != Opcode::kAdd || !term.has_value() ||
      term->type != step.out.type)
    return false;
  if (const std::optional<View> row = CommonRow(*term);
      row.has_value() && !step.bias.has_value()) {
    step.bias = row;
    return true;
  }
  if (step.residual.has_value() || !RowPitch(*term)) return false;
  step.residual = term;
  return true;
}

// Whether the kernels for such a convolution gather its input themselves: from
// any layout if its pixels are small, and else from rows with gaps.
bool ReadsInPlace(const Convolution& step) {
  constexpr int kChunkBytes = 16;
  const View& in = step.in;
  const int size = SizeOf(in.type);
  if (step.form.groups != 1 || step.form.transposed || in.rank() > 4)
    return false;
  if (in.dims.back() * size < kChunkBytes) return true;
  const std::optional<int64_t> pitch = RowPitch(in);
  return size == 2 && pitch.has_value() &&
         (in.offset | *pitch | in.dims.back()) * size % kChunkBytes == 0;
}

}  // namespace

void MakePatchProducts(Draft& draft, const PlannerOptions& /*options*/) {
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    if (const auto* step = flow.Get<Convolution>(index))
      MakeProduct(flow, index, *step);
  }
}

void FuseConvolutionEpilogues(Draft& draft, const PlannerOptions& /*options*/) {
  Dataflow flow(draft);
  // A fused step takes its follower's place, and so is met again.
  for (int index = 0; index < flow.size(); ++index) {
    const auto* found = flow.Get<Convolution>(index);
    if (found == nullptr) continue;
    Convolution step = *found;
    const std::optional<Follower> follower = SoleFollower(flow, step.out);
    if (!follower.has_value() || !Absorb(*follower, step)) continue;
    step.out = follower->out;
    draft.steps[follower->index].name = draft.steps[index].name;
    flow.Replace(follower->index, std::move(step));
  }
}

void LegalizeConvolutions(Draft& draft, const PlannerOptions& /*options*/) {
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* found = flow.Get<Convolution>(index);
    if (found == nullptr) continue;
    Convolution step = *found;
    if (IsDepthwise(step)) {
      // Adjacent threads have adjacent channels, so those are best adjacent.
      const View taps_first = ChannelsLast(InsertAxis(step.filter, 0));
      if (const std::optional<View> weight =
              draft.StackWeights({&taps_first, 1}, taps_first.type)) {
        step.filter =
            Select(ChannelsFirst(DenseView(weight->buffer, weight->type,
                                           taps_first.dims)),
                   0, 0);
      }
    } else {
      for (View* view :
           {&step.in, &step.filter, step.bias ? &*step.bias : nullptr}) {
        if (view == nullptr || IsDense(*view) ||
            (view == &step.in && ReadsInPlace(step)))
          continue;
        std::optional<View> dense = draft.StackWeights({view, 1}, view->type);
        if (!dense.has_value()) {
          dense = draft.AddScratch(view->type, view->dims);
          flow.InsertBefore(index,
                            {draft.steps[index].name, MakeCopy(*view, *dense)});
        }
        *view = DenseView(dense->buffer, view->type, view->dims);
      }
    }
    flow.Replace(index, std::move(step));
  }
}

}  // namespace graphlease::model
