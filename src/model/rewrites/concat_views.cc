// A buffer whose every element is copied to or from the rows of a larger one
// needs no memory of its own. All views of that guest move into its host, and
// the copies go. So a step writes straight into its slice of a Concat, and a
// Concat of neighbouring slices is a view.

#include "src/model/rewrites/concat_views.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <utility>
#include <variant>
#include <vector>

#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/moves.h"
#include "src/tensor/row_pitch.h"

namespace graphlease::model {
namespace {

// The kernels for gaps between rows need them aligned to this.
constexpr int64_t kAlignment = 16;

// Where a guest's elements lie in its host, as [rows, width].
using Home = View;

// If the copy between `guest` and `host` keeps the order within rows.
std::optional<Home> HomeOf(const Draft& draft, const View& guest,
                           const View& host) {
  const DraftBuffer& own = draft.buffers[guest.buffer];
  const DraftBuffer& other = draft.buffers[host.buffer];
  if (guest.buffer == host.buffer || guest.type != host.type ||
      own.kind != BufferKind::kScratch || other.kind != BufferKind::kScratch ||
      own.narrowed != other.narrowed || own.count >= other.count)
    return std::nullopt;
  const Dims order = MemoryOrder(host);
  const View outer = Coalesce(Permute(host, order));
  if (outer.rank() < 1 || outer.rank() > 2 || outer.strides.back() != 1)
    return std::nullopt;
  const std::optional<View> inner = Reshape(Permute(guest, order), outer.dims);
  if (!inner.has_value() || inner->strides.back() != 1) return std::nullopt;
  const int64_t rows = outer.rank() == 2 ? outer.dims[0] : 1;
  const int64_t width = own.count / rows;
  const int64_t pitch = rows > 1 ? outer.strides[0] : width;
  const int64_t offset = outer.offset - inner->offset;
  const int64_t unit = kAlignment / SizeOf(host.type);
  if (rows * width != own.count || (rows > 1 && inner->strides[0] != width) ||
      inner->offset + inner->dims.back() > width || pitch < width ||
      offset < 0 || offset % unit != 0 ||
      (rows > 1 && (pitch % unit != 0 || width % unit != 0)))
    return std::nullopt;
  return Home{host.buffer, host.type, offset, {rows, width}, {pitch, 1}};
}

// Whether the step's kernels do as well with `moved` in the place of `view`.
bool Takes(const Operation& user, const View& view, const View& moved) {
  if (IsOneOf<Elementwise, GroupStatistics, Pool, Reduce, Resample>(user)) {
    return IsOneOf<Elementwise, Pool, Resample>(user) ||
           &view != Writes(user)[0];
  }
  if (const auto* product = std::get_if<MatMul>(&user)) {
    const bool is_rows = &view == &product->a || &view == &product->out ||
                         (product->residual && &view == &*product->residual);
    return is_rows && RowPitch(moved).has_value();
  }
  const auto* step = std::get_if<Convolution>(&user);
  if (step == nullptr || !RowPitch(moved).has_value()) return false;
  if (&view == &step->out) return true;
  if (&view != &step->in && !(step->residual && &view == &*step->residual))
    return false;
  // The others may go to cuDNN, which would need a copy for each reader.
  return IsDense(moved) || IsDepthwise(*step) ||
         (SizeOf(view.type) == 2 && step->form.groups == 1 &&
          !step->form.transposed && view.rank() <= 4);
}

class Mover {
 public:
  explicit Mover(Draft& draft)
      : draft_(draft),
        uses_(draft.buffers.size()),
        is_settled_(draft.buffers.size()) {
    for (Step& step : draft.steps) {
      for (const ViewList& views :
           {Reads(step.operation), Writes(step.operation)}) {
        for (View* view : views)
          uses_[view->buffer].push_back({&step.operation, view});
      }
    }
  }

  // Moves the buffer of the copy's source or of its destination, if it can.
  void TryToMove(const Elementwise& copy, bool source) {
    const BufferId guest = (source ? copy.inputs[0] : copy.out).buffer;
    const std::optional<Home> home = HomeBy(copy, source);
    if (!home.has_value() || is_settled_[guest] || !IsWorthTrying(guest))
      return;
    // No element is written twice, so these copies do not overlap.
    int64_t covered = 0;
    std::vector<View> moved;
    for (const auto& [user, view] : uses_[guest]) {
      std::optional<View> composed = Compose(*home, *view);
      if (!composed.has_value()) return;
      KeepUnitAxes(*view, *composed);
      if (!Takes(*user, *view, *composed)) return;
      moved.push_back(*std::move(composed));
      const auto* other = std::get_if<Elementwise>(user);
      if (other == nullptr || !IsMove(*other) ||
          view != (source ? other->inputs.data() : &other->out))
        continue;
      const std::optional<Home> same = HomeBy(*other, source);
      if (same.has_value() && SameElements(*same, *home))
        covered += view->count();
    }
    if (covered != home->count()) return;
    for (size_t i = 0; i < moved.size(); ++i)
      *uses_[guest][i].view = std::move(moved[i]);
    // The host's list of uses is no longer complete.
    is_settled_[guest] = true;
    is_settled_[home->buffer] = true;
  }

 private:
  struct Use {
    const Operation* user;
    View* view;
  };

  std::optional<Home> HomeBy(const Elementwise& copy, bool source) const {
    return source ? HomeOf(draft_, copy.inputs[0], copy.out)
                  : HomeOf(draft_, copy.out, copy.inputs[0]);
  }

  // A few tries for each buffer keep the time linear.
  bool IsWorthTrying(BufferId guest) {
    constexpr int kMaxTries = 4;
    return ++tries_[guest] <= kMaxTries;
  }

  // Their strides mean nothing, but a matrix's must stay those of one.
  static void KeepUnitAxes(const View& view, View& moved) {
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.dims[axis] == 1) moved.strides[axis] = view.strides[axis];
    }
  }

  const Draft& draft_;
  std::vector<std::vector<Use>> uses_;
  std::vector<bool> is_settled_;
  std::vector<int> tries_ = std::vector<int>(uses_.size());
};

const Elementwise* MoveOf(const Step& step) {
  const auto* copy = std::get_if<Elementwise>(&step.operation);
  return copy != nullptr && IsMove(*copy) ? copy : nullptr;
}

}  // namespace

void ViewConcatenations(Draft& draft) {
  const auto has_home = [&draft](const Step& step) {
    const Elementwise* const copy = MoveOf(step);
    return copy != nullptr && (HomeOf(draft, copy->inputs[0], copy->out) ||
                               HomeOf(draft, copy->out, copy->inputs[0]));
  };
  if (std::ranges::none_of(draft.steps, has_home)) return;
  Mover mover(draft);
  // Going backward, a part joins the last and outermost of its concatenations.
  for (const bool source : {true, false}) {
    for (const Step& step : draft.steps | std::views::reverse) {
      if (const Elementwise* const copy = MoveOf(step))
        mover.TryToMove(*copy, source);
    }
  }
  std::erase_if(draft.steps, [](const Step& step) {
    const Elementwise* const copy = MoveOf(step);
    return copy != nullptr && SameElements(copy->inputs[0], copy->out);
  });
}

}  // namespace graphlease::model
