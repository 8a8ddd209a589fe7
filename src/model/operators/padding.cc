// Operators that make a tensor larger by repeating elements or adding a border.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/number.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/indexing.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {
namespace {

// Keeps the sums and products below from overflowing.
constexpr int64_t kMaxAmount = int64_t{1} << 48;

absl::Status CheckAmounts(const Dims& amounts, size_t count, int64_t least) {
  if (amounts.size() == count &&
      std::ranges::all_of(amounts, [least](int64_t amount) {
        return amount >= least && amount <= kMaxAmount;
      }))
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("input 1 must be ", count, " amounts of at least ", least,
                   ", not ", FormatDims(amounts)));
}

// What `mode` repeats at `count` positions along `axis` from `first` on, which
// may lie outside `x`.
absl::StatusOr<View> Repeat(Lowering& op, const View& x, int axis,
                            int64_t first, int64_t count) {
  const std::string_view mode = op.Text("mode");
  const auto extent = static_cast<double>(x.dims[axis]);
  Term at = Positions(op, {count}, 0) + static_cast<double>(first);
  if (mode == "edge" || extent == 1) {
    at = Min(Max(at, 0), extent - 1);
  } else if (mode == "wrap") {
    at = Map(Opcode::kModulo, at, extent);
  } else {
    const double last = extent - 1;
    at = last - Map(Opcode::kAbs, Map(Opcode::kModulo, at, 2 * last) - last);
  }
  GL_ASSIGN_OR_RETURN(const View sources, at.view());
  Dims dims = x.dims;
  dims[axis] = count;
  return op.Emit(Gather{x, sources, axis, op.draft().AddScratch(x.type, dims)});
}

// In both, `x` comes to lie at `starts` within `dims`.
absl::StatusOr<View> PadWithElements(Lowering& op, View x, const Dims& starts,
                                     const Dims& dims) {
  // Up to here the planner works out the indices, and one kernel is enough.
  constexpr int64_t kShortAxis = 1024;
  if (x.count() == 0)
    return absl::InvalidArgumentError("it has no elements to pad with");
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = starts[axis];
    const int64_t extent = x.dims[axis];
    if (dims[axis] == extent) continue;
    if (dims[axis] <= kShortAxis || dims[axis] < before + extent) {
      GL_ASSIGN_OR_RETURN(x, Repeat(op, x, axis, -before, dims[axis]));
      continue;
    }
    GL_ASSIGN_OR_RETURN(const View head, Repeat(op, x, axis, -before, before));
    GL_ASSIGN_OR_RETURN(const View tail, Repeat(op, x, axis, extent,
                                                dims[axis] - before - extent));
    GL_ASSIGN_OR_RETURN(x, Concatenate(op, {head, x, tail}, axis));
  }
  return x;
}

absl::StatusOr<View> PadWithValue(Lowering& op, const View& x,
                                  const Dims& starts, const Dims& dims) {
  const bool given = op.HasInput(2) && op.Input(2).count() > 0;
  GL_ASSIGN_OR_RETURN(
      const View value,
      op.Reshaped(given ? op.Input(2) : op.Scalar(x.type, 0), {}));
  if (x.count() == 0) return Broadcast(value, dims).value();
  View out = op.draft().AddScratch(x.type, dims);
  std::vector<Operation> copies;
  View inside = out;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t end = starts[axis] + x.dims[axis];
    std::vector<View> borders = {Slice(inside, axis, 0, starts[axis]),
                                 Slice(inside, axis, end, dims[axis] - end)};
    // One kernel fills two of a size, and passes through memory once.
    if (borders[0].dims == borders[1].dims && x.rank() < kMaxRank) {
      View both = InsertAxis(borders[0], axis);
      both.dims[axis] = 2;
      both.strides[axis] = end * inside.strides[axis];
      borders = {both};
    }
    for (const View& border : borders)
      copies.emplace_back(
          MakeCopy(Broadcast(value, border.dims).value(), border));
    inside = Slice(inside, axis, starts[axis], x.dims[axis]);
  }
  copies.emplace_back(MakeCopy(x, inside));
  GL_RETURN_IF_ERROR(op.EmitAll(copies));
  return out;
}

absl::Status CheckPad(const Graph& /*graph*/, const Node& node) {
  return CheckChoice(node, "mode", {"constant", "edge", "reflect", "wrap"});
}

absl::Status LowerPad(Lowering& op) {
  View x = op.Input(0);
  Dims axes = AxesFrom(0, x.rank());
  if (op.HasInput(3)) {
    GL_ASSIGN_OR_RETURN(const Dims given, op.Ints(3));
    GL_ASSIGN_OR_RETURN(axes, ResolveAxes(given, x.rank()));
  }
  GL_ASSIGN_OR_RETURN(const Dims pads, op.Ints(1));
  GL_RETURN_IF_ERROR(CheckAmounts(pads, 2 * axes.size(), -kMaxAmount));
  Dims dims = x.dims;
  Dims starts(dims.size(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = static_cast<int>(axes[i]);
    const int64_t before = pads[i];
    const int64_t after = pads[i + axes.size()];
    dims[axis] += before + after;
    starts[axis] = std::max<int64_t>(before, 0);
    // Negative amounts crop first.
    const int64_t first = starts[axis] - before;
    const int64_t end = x.dims[axis] + std::min<int64_t>(after, 0);
    x = Slice(x, axis, first, std::max<int64_t>(end - first, 0));
  }
  GL_RETURN_IF_ERROR(CheckDims(dims));
  if (dims == x.dims) return op.SetOutput(x);
  const bool constant =
      op.Text("mode", "constant") == "constant" || ElementCount(dims) == 0;
  return op.SetOutput(constant ? PadWithValue(op, x, starts, dims)
                               : PadWithElements(op, x, starts, dims));
}

absl::Status LowerTile(Lowering& op) {
  View x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const Dims repeats, op.Ints(1));
  GL_RETURN_IF_ERROR(CheckAmounts(repeats, x.dims.size(), 0));
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (repeats[axis] == 1) continue;
    Dims dims = x.dims;
    GL_RETURN_IF_ERROR(CheckDims({x.dims[axis], repeats[axis]}));
    dims[axis] *= repeats[axis];
    int place = axis;
    if (x.rank() == kMaxRank) {
      // Makes room for the dimension that counts the repeats.
      const auto* split = x.dims.begin() + axis;
      GL_ASSIGN_OR_RETURN(
          x, op.Reshaped(x, {ElementCount(Dims(x.dims.cbegin(), split)),
                             ElementCount(Dims(split, x.dims.cend()))}));
      place = 1;
    }
    x = InsertAxis(x, place);
    x.dims[place] = repeats[axis];
    GL_RETURN_IF_ERROR(CheckDims(x.dims));
    GL_ASSIGN_OR_RETURN(x, op.Reshaped(x, dims));
  }
  return op.SetOutput(x);
}

}  // namespace

std::vector<Operator> PaddingOperators() {
  return {
      {.name = "Pad",
       .first_opset = 11,
       .min_inputs = 2,
       .max_inputs = 4,
       .attributes = {{"mode", AttributeKind::kString}},
       .host_inputs = {1, 3},
       .check = CheckPad,
       .lower = LowerPad},
      {.name = "Tile",
       .first_opset = 6,
       .min_inputs = 2,
       .max_inputs = 2,
       .host_inputs = {1},
       .lower = LowerTile},
  };
}

}  // namespace graphlease::model
