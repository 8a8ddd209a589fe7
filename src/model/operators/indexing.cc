#include "src/model/operators/indexing.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"

namespace graphlease::model {
namespace {

View ClampedSlice(const View& x, int axis, int64_t start, int64_t end,
                  int64_t step) {
  const int64_t extent = x.dims[axis];
  if (extent == 0) return x;
  if (start < 0) start += extent;
  if (end < 0) end += extent;
  step = std::clamp(step, -extent, extent);
  const int64_t backward = step < 0 ? 1 : 0;
  start = std::clamp<int64_t>(start, 0, extent - backward);
  end = std::clamp(end, -backward, extent - backward);
  const int64_t distance =
      std::max<int64_t>(step < 0 ? start - end : end - start, 0);
  return Slice(x, axis, start, (distance + std::abs(step) - 1) / std::abs(step),
               step);
}

absl::Status LowerSlice(Lowering& op) {
  View x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const Dims starts, op.Ints(1, "starts"));
  GL_ASSIGN_OR_RETURN(const Dims ends, op.Ints(2, "ends"));
  GL_ASSIGN_OR_RETURN(Dims axes, op.Ints(3, "axes"));
  Dims steps(starts.size(), 1);
  if (op.HasInput(4)) {
    GL_ASSIGN_OR_RETURN(steps, op.Ints(4));
  }
  if (axes.empty()) axes = AxesFrom(0, static_cast<int>(starts.size()));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    return absl::InvalidArgumentError(
        "starts, ends, axes and steps differ in length");
  }
  GL_ASSIGN_OR_RETURN(axes, ResolveAxes(axes, x.rank()));
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) return absl::InvalidArgumentError("a step is zero");
    // ONNX Runtime takes the largest integer as "to the end" going backward
    // too.
    const bool open =
        steps[i] < 0 && (ends[i] == std::numeric_limits<int64_t>::max() ||
                         ends[i] == std::numeric_limits<int32_t>::max());
    x = ClampedSlice(x, static_cast<int>(axes[i]), starts[i],
                     open ? std::numeric_limits<int64_t>::min() : ends[i],
                     steps[i]);
  }
  return op.SetOutput(x);
}

absl::Status LowerSplit(Lowering& op) {
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(op.Int("axis", 0), x.rank()));
  GL_ASSIGN_OR_RETURN(Dims sizes, op.Ints(1, "split"));
  const int64_t extent = x.dims[axis];
  const int64_t parts = std::ssize(op.node().outputs);
  if (sizes.empty()) {
    sizes.assign(parts, (extent + parts - 1) / parts);
    if (op.node().opset >= 18) sizes.back() = extent - sizes[0] * (parts - 1);
  }
  const auto refusal = [&] {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot split an extent of ", extent, " into ", parts,
                     " parts of ", FormatDims(sizes)));
  };
  if (std::ssize(sizes) != parts || op.Int("num_outputs", parts) != parts)
    return refusal();
  int64_t start = 0;
  for (int i = 0; i < parts; ++i) {
    if (sizes[i] < 0 || sizes[i] > extent - start) return refusal();
    GL_RETURN_IF_ERROR(op.SetOutput(Slice(x, axis, start, sizes[i]), i));
    start += sizes[i];
  }
  return start == extent ? absl::OkStatus() : refusal();
}

absl::Status LowerConcat(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const int axis,
                      ResolveAxis(op.Int("axis", 0), op.Input(0).rank()));
  std::vector<View> inputs;
  inputs.reserve(op.input_count());
  for (int i = 0; i < op.input_count(); ++i) inputs.push_back(op.Input(i));
  return op.SetOutput(Concatenate(op, inputs, axis));
}

}  // namespace

absl::StatusOr<View> Concatenate(Lowering& op, const std::vector<View>& tensors,
                                 int axis) {
  const int rank = tensors[0].rank();
  GL_RETURN_IF_ERROR(ResolveAxis(axis, rank).status());
  std::vector<View> parts;
  for (const View& tensor : tensors) {
    if (tensor.count() > 0 || tensor.rank() != rank) parts.push_back(tensor);
  }
  if (parts.empty() || parts[0].rank() != rank) parts = tensors;
  if (parts.size() == 1) return parts[0];

  Dims dims = parts[0].dims;
  dims[axis] = 0;
  for (const View& part : parts) {
    Dims expected = dims;
    if (part.dims.size() == dims.size()) expected[axis] = part.dims[axis];
    if (part.dims != expected) {
      return absl::InvalidArgumentError(
          absl::StrCat("cannot join ", FormatDims(parts[0].dims), " and ",
                       FormatDims(part.dims), " along axis ", axis));
    }
    dims[axis] += part.dims[axis];
    GL_RETURN_IF_ERROR(CheckDims(dims));
  }
  GL_ASSIGN_OR_RETURN(View out, op.Allocate(parts[0].type, dims));
  std::vector<Operation> copies;
  copies.reserve(parts.size());
  int64_t start = 0;
  for (const View& part : parts) {
    copies.emplace_back(
        MakeCopy(part, Slice(out, axis, start, part.dims[axis])));
    start += part.dims[axis];
  }
  GL_RETURN_IF_ERROR(op.EmitAll(copies));
  return out;
}

absl::StatusOr<View> PadWithZeros(Lowering& op, const View& x, int axis,
                                  int64_t before, int64_t after) {
  if (before == 0 && after == 0) return x;
  Dims dims = x.dims;
  dims[axis] += before + after;
  GL_RETURN_IF_ERROR(CheckDims(dims));
  View zeros = Broadcast(op.Scalar(x.type, 0), dims).value();
  if (x.count() == 0) return zeros;
  return Concatenate(
      op, {Slice(zeros, axis, 0, before), x, Slice(zeros, axis, 0, after)},
      axis);
}

std::vector<Operator> IndexingOperators() {
  using enum AttributeKind;
  return {
      {.name = "Concat",
       .first_opset = 4,
       .max_inputs = kVariadic,
       .attributes = {{"axis"}},
       .check = CheckSameTypes,
       .lower = LowerConcat},
      {.name = "Slice",
       .max_inputs = 5,
       .attributes = {{"starts", kInts}, {"ends", kInts}, {"axes", kInts}},
       .host_inputs = {1, 2, 3, 4},
       .lower = LowerSlice},
      {.name = "Split",
       .first_opset = 2,
       .max_inputs = 2,
       .max_outputs = kVariadic,
       .attributes = {{"axis"}, {"split", kInts}, {"num_outputs"}},
       .host_inputs = {1},
       .lower = LowerSplit},
  };
}

}  // namespace graphlease::model
