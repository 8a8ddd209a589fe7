// Operators that give a tensor another shape, nearly always as a view.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/tensor.h"
#include "src/model/view.h"

namespace graphlease::model {
namespace {

absl::Status LowerIdentity(Lowering& op) { return op.SetOutput(op.Input(0)); }

absl::Status LowerReshape(Lowering& op) {
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const Dims given, op.Ints(1));
  const auto refusal = [&] {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot reshape ", FormatDims(x.dims), " to ", FormatDims(given)));
  };
  Dims dims = given;
  int inferred = -1;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] == 0 && op.Int("allowzero", 0) == 0) {
      if (axis >= x.rank()) return refusal();
      dims[axis] = x.dims[axis];
    } else if (dims[axis] == -1) {
      if (inferred >= 0) return refusal();
      inferred = axis;
      dims[axis] = 1;
    }
  }
  GL_RETURN_IF_ERROR(CheckDims(dims));
  if (inferred >= 0) {
    // Beside a zero, engines infer from the extents that are not zero.
    int64_t known = 1;
    int64_t total = x.count();
    for (const int64_t extent : dims) known *= std::max<int64_t>(extent, 1);
    if (ElementCount(dims) == 0) {
      total = 1;
      for (const int64_t extent : x.dims) total *= std::max<int64_t>(extent, 1);
    }
    if (total % known != 0) return refusal();
    dims[inferred] = total / known;
  }
  return op.SetOutput(op.Reshaped(x, dims));
}

absl::Status LowerFlatten(Lowering& op) {
  const View& x = op.Input(0);
  int64_t axis = op.Int("axis", 1);
  if (axis != x.rank()) {
    GL_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, x.rank()));
  }
  const auto* split = x.dims.begin() + axis;
  return op.SetOutput(
      op.Reshaped(x, {ElementCount(Dims(x.dims.begin(), split)),
                      ElementCount(Dims(split, x.dims.end()))}));
}

absl::Status LowerSqueeze(Lowering& op) {
  View x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const Dims given, op.Ints(1, "axes"));
  GL_ASSIGN_OR_RETURN(const Dims axes, ResolveAxes(given, x.rank()));
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (axes.empty() ? x.dims[axis] != 1 : std::ranges::count(axes, axis) == 0)
      continue;
    if (x.dims[axis] != 1) {
      return absl::InvalidArgumentError(absl::StrCat(
          "cannot squeeze axis ", axis, " of ", FormatDims(op.Input(0).dims)));
    }
    x = Select(x, axis, 0);
  }
  return op.SetOutput(x);
}

absl::Status LowerUnsqueeze(Lowering& op) {
  View x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const Dims given, op.Ints(1, "axes"));
  GL_RETURN_IF_ERROR(CheckDims(Dims(x.rank() + given.size(), 1)));
  GL_ASSIGN_OR_RETURN(
      Dims axes, ResolveAxes(given, x.rank() + static_cast<int>(given.size())));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) x = InsertAxis(x, static_cast<int>(axis));
  return op.SetOutput(x);
}

absl::Status LowerTranspose(Lowering& op) {
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(Dims order, op.Ints(1, "perm"));
  if (order.empty()) {
    for (int axis = x.rank() - 1; axis >= 0; --axis) order.push_back(axis);
  }
  if (std::ssize(order) != x.rank()) {
    return absl::InvalidArgumentError(
        absl::StrCat("permutation ", FormatDims(order), " does not fit shape ",
                     FormatDims(x.dims)));
  }
  GL_ASSIGN_OR_RETURN(order, ResolveAxes(order, x.rank()));
  return op.SetOutput(Permute(x, order));
}

absl::Status LowerExpand(Lowering& op) {
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const Dims given, op.Ints(1));
  const std::optional<Dims> dims = BroadcastDims(x.dims, given);
  if (!dims.has_value()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot expand ", FormatDims(x.dims), " to ", FormatDims(given)));
  }
  return op.SetOutput(Broadcast(x, *dims).value());
}

}  // namespace

std::vector<Operator> LayoutOperators() {
  const AttributeSpec axes = {"axes", AttributeKind::kInts};
  return {
      {.name = "Expand",
       .first_opset = 8,
       .min_inputs = 2,
       .max_inputs = 2,
       .host_inputs = {1},
       .lower = LowerExpand},
      {.name = "Flatten", .attributes = {{"axis"}}, .lower = LowerFlatten},
      {.name = "Identity", .lower = LowerIdentity},
      {.name = "Reshape",
       .first_opset = 5,
       .min_inputs = 2,
       .max_inputs = 2,
       .attributes = {{"allowzero"}},
       .host_inputs = {1},
       .lower = LowerReshape},
      {.name = "Squeeze",
       .max_inputs = 2,
       .attributes = {axes},
       .host_inputs = {1},
       .lower = LowerSqueeze},
      {.name = "Transpose",
       .attributes = {{"perm", AttributeKind::kInts}},
       .lower = LowerTranspose},
      {.name = "Unsqueeze",
       .max_inputs = 2,
       .attributes = {axes},
       .host_inputs = {1},
       .lower = LowerUnsqueeze},
  };
}

}  // namespace graphlease::model
