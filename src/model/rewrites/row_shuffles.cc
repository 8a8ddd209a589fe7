// A roll is a Concat of two slices, which no strides can express. But where all
// images of a batch move alike and in whole rows, a short table can.

#include "src/model/rewrites/row_shuffles.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <ranges>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "src/model/host/emitter.h"
#include "src/model/ir/number.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/buffer_uses.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/moves.h"

namespace graphlease::model {
namespace {

// Of the table, which the host makes for each new shape.
constexpr int64_t kMaxRows = 16384;
constexpr int64_t kMinRowBytes = 32;

// Null unless the step moves bits, and keeps the last axis contiguous.
const Elementwise* RowCopy(const Dataflow& flow, int index) {
  const auto* step = flow.Get<Elementwise>(index);
  return step != nullptr && IsMove(*step) && step->out.rank() > 1 &&
                 step->out.strides.back() == 1 &&
                 step->inputs[0].strides.back() == 1
             ? step
             : nullptr;
}

// The copies that fill one scratch buffer, all from one other.
using Level = std::span<const int>;

Level LevelOf(const Dataflow& flow, const BufferUses& uses, const View& view) {
  const Level writers = uses.Writers(view);
  const auto is_like_first = [&](int index) {
    const Elementwise* const copy = RowCopy(flow, index);
    return copy != nullptr && copy->inputs[0].buffer ==
                                  RowCopy(flow, writers[0])->inputs[0].buffer;
  };
  return flow.draft().Is(BufferKind::kScratch, view) &&
                 std::ranges::all_of(writers, is_like_first)
             ? writers
             : Level();
}

// From the level that fills `result` back, while no other step reads between.
std::vector<Level> ChainOf(const Dataflow& flow, const BufferUses& uses,
                           View result) {
  constexpr size_t kMaxLevels = 6;
  std::vector<Level> chain;
  while (chain.size() < kMaxLevels) {
    const Level level = LevelOf(flow, uses, result);
    if (level.empty() ||
        (!chain.empty() &&
         !std::ranges::equal(uses.Readers(result), chain.back())))
      break;
    chain.push_back(level);
    result = RowCopy(flow, level[0])->inputs[0];
  }
  return chain;
}

// Each buffer of a chain is [images, rows, width].
struct Division {
  int64_t images;
  int64_t width;
};

std::optional<Division> Divide(const Draft& draft,
                               const std::vector<const View*>& views) {
  const auto count_of = [&draft](const View* view) {
    return draft.buffers[view->buffer].count;
  };
  Division division = {views[0]->dims[0], 0};
  for (const View* view : views) {
    if (view->dims[0] != division.images ||
        view->strides[0] * division.images != count_of(view))
      division.images = 1;
  }
  for (const View* view : views) {
    for (const int64_t part :
         {view->offset, view->dims.back(), count_of(view) / division.images})
      division.width = std::gcd(division.width, part);
    for (int axis = 0; axis + 1 < view->rank(); ++axis) {
      if (view->dims[axis] > 1)
        division.width = std::gcd(division.width, view->strides[axis]);
    }
  }
  const auto is_long = [&](const View* view) {
    return std::max(count_of(view), view->count()) / division.images /
               division.width >
           kMaxRows;
  };
  if (division.width * SizeOf(views[0]->type) < kMinRowBytes ||
      std::ranges::any_of(views, is_long))
    return std::nullopt;
  return division;
}

// The numbers of its rows in the first image.
View RowsOf(View view, const Division& division) {
  if (division.images > 1) view.dims[0] = 1;
  view.offset /= division.width;
  for (int64_t& stride : view.strides) stride /= division.width;
  view.dims.back() /= division.width;
  view.strides.back() = 1;
  return Coalesce(view);
}

void Join(Dataflow& flow, const std::vector<Level>& chain) {
  Draft& draft = flow.draft();
  std::vector<const View*> views;
  for (const int index : chain | std::views::join) {
    const Elementwise& copy = *RowCopy(flow, index);
    views.insert(views.end(), {&copy.out, copy.inputs.data()});
  }
  const std::optional<Division> division = Divide(draft, views);
  if (!division.has_value()) return;
  const auto whole = [&](const View& view) {
    const auto [images, width] = *division;
    return DenseView(
        view.buffer, view.type,
        {images, draft.buffers[view.buffer].count / images / width, width});
  };
  Gather gather = {
      .data = whole(*views.back()), .axis = 1, .out = whole(*views[0])};
  std::vector<int64_t> sources(gather.data.dims[1]);
  std::iota(sources.begin(), sources.end(), 0);
  for (const Level level : chain | std::views::reverse) {
    std::vector<int64_t> next(whole(RowCopy(flow, level[0])->out).dims[1]);
    for (const int index : level) {
      const View from = RowsOf(RowCopy(flow, index)->inputs[0], *division);
      const View to = RowsOf(RowCopy(flow, index)->out, *division);
      for (int64_t i = 0; i < to.count(); ++i)
        next[PositionOf(to, i)] = sources[PositionOf(from, i)];
    }
    sources = std::move(next);
  }
  std::vector<Step> none;
  const absl::StatusOr<View> table =
      Emitter(draft, none, "")
          .Generate(
              DataType::kInt32, {std::ssize(sources)},
              [&sources](int64_t i) { return Number{.integer = sources[i]}; });
  if (!table.ok()) return;
  gather.indices = *table;
  flow.Replace(chain[0].back(), std::move(gather));
  for (const int index : chain | std::views::join) {
    if (flow.Get<Elementwise>(index) != nullptr) flow.Remove(index);
  }
}

}  // namespace

void GatherShuffledRows(Draft& draft, const PlannerOptions& /*options*/) {
  const auto is_copy = [](const Step& step) {
    const auto* map = std::get_if<Elementwise>(&step.operation);
    return map != nullptr && IsCopy(*map);
  };
  if (std::ranges::count_if(draft.steps, is_copy) < 2) return;
  const BufferUses uses(draft);
  Dataflow flow(draft);
  for (int index = flow.size() - 1; index >= 0; --index) {
    const Elementwise* const copy = RowCopy(flow, index);
    if (copy == nullptr || uses.Writers(copy->out).back() != index) continue;
    const std::vector<Level> chain = ChainOf(flow, uses, copy->out);
    if (chain.size() > 1) Join(flow, chain);
  }
}

}  // namespace graphlease::model
