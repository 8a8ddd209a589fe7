// Operators that give a tensor another shape, nearly always as a view.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/tensor/data_type.h"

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

absl::Status CheckDropout(const Graph& /*graph*/, const Node& node) {
  if (node.inputs.size() < 3 || node.inputs[2] == kNoValue)
    return absl::OkStatus();
  return absl::UnimplementedError("it may be in training mode");
}

absl::Status LowerDropout(Lowering& op) {
  if (op.node().outputs.size() > 1) {
    GL_RETURN_IF_ERROR(op.SetOutput(
        Broadcast(op.Scalar(DataType::kBool, 1), op.Input(0).dims).value(), 1));
  }
  return LowerIdentity(op);
}

absl::Status CheckBlocks(const Graph& /*graph*/, const Node& node) {
  constexpr int64_t kMaxBlock = 1 << 16;
  const auto block = AttributeOr<int64_t>(node, "blocksize", 0);
  if (block < 1 || block > kMaxBlock)
    return absl::UnimplementedError("its blocksize is out of range");
  return CheckChoice(node, "mode", {"DCR", "CRD"});
}

absl::Status Rearrange(Lowering& op, const Dims& split, const Dims& order,
                       const Dims& joined) {
  GL_ASSIGN_OR_RETURN(const View blocks, op.Reshaped(op.Input(0), split));
  return op.SetOutput(op.Reshaped(Permute(blocks, order), joined));
}

absl::Status NoWholeBlocks(const Dims& dims, int64_t block) {
  return absl::InvalidArgumentError(
      absl::StrCat("shape ", FormatDims(dims),
                   " is not of images that divide into blocks of ", block));
}

absl::Status LowerDepthToSpace(Lowering& op) {
  const Dims& dims = op.Input(0).dims;
  const int64_t block = op.Int("blocksize", 1);
  if (dims.size() != 4 || dims[1] % (block * block) != 0)
    return NoWholeBlocks(dims, block);
  const int64_t channels = dims[1] / (block * block);
  const Dims joined = {dims[0], channels, dims[2] * block, dims[3] * block};
  if (op.Text("mode") == "CRD")
    return Rearrange(op, {dims[0], channels, block, block, dims[2], dims[3]},
                     {0, 1, 4, 2, 5, 3}, joined);
  return Rearrange(op, {dims[0], block, block, channels, dims[2], dims[3]},
                   {0, 3, 4, 1, 5, 2}, joined);
}

absl::Status LowerSpaceToDepth(Lowering& op) {
  const Dims& dims = op.Input(0).dims;
  const int64_t block = op.Int("blocksize", 1);
  if (dims.size() != 4 || dims[2] % block != 0 || dims[3] % block != 0)
    return NoWholeBlocks(dims, block);
  const int64_t height = dims[2] / block;
  const int64_t width = dims[3] / block;
  return Rearrange(op, {dims[0], dims[1], height, block, width, block},
                   op.Text("mode") == "CRD" ? Dims{0, 1, 3, 5, 2, 4}
                                            : Dims{0, 3, 5, 1, 2, 4},
                   {dims[0], dims[1] * block * block, height, width});
}

}  // namespace

std::vector<Operator> LayoutOperators() {
  const AttributeSpec axes = {"axes", AttributeKind::kInts};
  const std::vector<AttributeSpec> blocks = {{"blocksize"},
                                             {"mode", AttributeKind::kString}};
  return {
      {.name = "DepthToSpace",
       .attributes = blocks,
       .check = CheckBlocks,
       .lower = LowerDepthToSpace},
      {.name = "Dropout",
       .first_opset = 10,
       .max_inputs = 3,
       .max_outputs = 2,
       .attributes = {{"ratio", AttributeKind::kFloat}, {"seed"}},
       .check = CheckDropout,
       .lower = LowerDropout,
       .declines = "a `training_mode` input"},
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
      {.name = "SpaceToDepth",
       .attributes = blocks,
       .check = CheckBlocks,
       .lower = LowerSpaceToDepth},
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
