// The steps on images write channels last, and elementwise steps are lowered to
// write in ONNX's order. Left so, each would transpose on the way in and out.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "src/model/ir/draft.h"
#include "src/model/ir/image_steps.h"
#include "src/model/ir/options.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"

namespace graphlease::model {
namespace {

struct Uses {
  std::vector<View*> views;
  // Whether all of them may take any strides.
  bool movable = true;
  bool is_image = false;
};

std::vector<Uses> FindUses(Draft& draft) {
  std::vector<Uses> uses(draft.buffers.size());
  for (Step& step : draft.steps) {
    for (View* view : Reads(step.operation)) {
      uses[view->buffer].views.push_back(view);
      uses[view->buffer].movable &=
          WritesImage(step.operation) ||
          IsOneOf<Elementwise, GroupStatistics, LogSoftmax, MatMul, Norm,
                  Reduce, Softmax>(step.operation);
    }
    for (View* view : Writes(step.operation)) {
      uses[view->buffer].views.push_back(view);
      uses[view->buffer].movable &= IsOneOf<Elementwise>(step.operation) &&
                                    draft.Is(BufferKind::kScratch, *view);
      uses[view->buffer].is_image = WritesImage(step.operation);
    }
  }
  return uses;
}

// The dims of the dense buffer that `part` is a block of, as in a Concat.
std::optional<Dims> DimsAround(const Draft& draft, const View& part) {
  Dims dims;
  int64_t rest = draft.buffers[part.buffer].count;
  for (const int64_t stride : part.strides) {
    if (stride < 1 || rest % stride != 0) return std::nullopt;
    dims.push_back(rest / stride);
    rest = stride;
  }
  if (rest != 1) return std::nullopt;
  return dims;
}

// Changes every view of the buffer, or none.
bool MoveChannelsLast(const Draft& draft, const View& part, Uses& uses) {
  const std::optional<Dims> dims = DimsAround(draft, part);
  if (!dims.has_value()) return false;
  const Dims image = ChannelsLast(DenseView(0, part.type, *dims)).dims;
  const View layout = ChannelsFirst(DenseView(part.buffer, part.type, image));
  std::vector<View> moved;
  for (const View* view : uses.views) {
    std::optional<View> composed = Compose(layout, *view);
    if (!composed.has_value()) return false;
    moved.push_back(*std::move(composed));
  }
  for (size_t i = 0; i < moved.size(); ++i)
    *uses.views[i] = std::move(moved[i]);
  return true;
}

// Makes `out` dense again, as the other rewrites and the kernel prefer.
void VisitInOrderOfOutput(Elementwise& step) {
  Dims order(step.out.rank());
  std::iota(order.begin(), order.end(), 0);
  // An axis of one goes first, so that the channels are the rows of a norm.
  std::ranges::sort(order, std::greater(), [&step](int64_t axis) {
    return std::pair(step.out.dims[axis] == 1, step.out.strides[axis]);
  });
  for (View& input : step.inputs) input = Permute(input, order);
  step.out = Permute(step.out, order);
}

}  // namespace

void KeepChannelsLast(Draft& draft, const PlannerOptions& /*options*/) {
  if (std::ranges::none_of(draft.steps, WritesImage, &Step::operation)) return;
  std::vector<Uses> uses = FindUses(draft);
  const auto reads_image = [&uses](const View& view) {
    return uses[view.buffer].is_image && LiesChannelsLast(view);
  };
  for (const Step& step : draft.steps) {
    const auto* map = std::get_if<Elementwise>(&step.operation);
    if (map == nullptr || std::ranges::none_of(map->inputs, reads_image))
      continue;
    Uses& result = uses[map->out.buffer];
    if (!result.movable) continue;
    result.movable = false;
    result.is_image = MoveChannelsLast(draft, map->out, result);
  }
  for (Step& step : draft.steps) {
    auto* map = std::get_if<Elementwise>(&step.operation);
    if (map != nullptr && uses[map->out.buffer].is_image)
      VisitInOrderOfOutput(*map);
  }
}

}  // namespace graphlease::model
