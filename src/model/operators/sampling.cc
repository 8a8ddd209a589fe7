// The operators that sample an image where a tensor says, make such a tensor,
// or put the windows of an image back together.

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/image_steps.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/reduction.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"

namespace graphlease::model {
namespace {

constexpr DataType kWide = DataType::kFloat32;

int64_t TapCount(std::string_view mode) {
  if (mode == "nearest") return 1;
  return mode.ends_with("cubic") ? 4 : 2;
}

Term WeightAt(const Term& distance, int64_t taps) {
  constexpr double kA = -0.75;
  const Term d = Map(Opcode::kAbs, distance);
  if (taps == 2) return 1 - d;
  return Where(d <= 1, ((kA + 2) * d - (kA + 3)) * d * d + 1,
               ((kA * d - 5 * kA) * d + 8 * kA) * d - 4 * kA);
}

// Brings a pixel's index into the image, if the padding mode does.
Term Padded(const Lowering& op, const Term& index, double extent) {
  const std::string_view mode = op.Text("padding_mode", "zeros");
  if (mode == "zeros") return index;
  if (mode == "border" || extent == 1) return Min(Max(index, 0), extent - 1);
  const bool aligned = op.Int("align_corners", 0) != 0;
  const double period = 2 * (aligned ? extent - 1 : extent);
  const Term wrapped = Map(Opcode::kModulo, index, period);
  return Min(wrapped, (aligned ? period : period - 1) - wrapped);
}

absl::Status CheckGrid(const Graph& graph, const Node& node) {
  if (!IsComputeFloat(graph.values[node.inputs[1]].type.value()))
    return absl::UnimplementedError("its grid is not f16, bf16 or f32");
  GL_RETURN_IF_ERROR(CheckChoice(
      node, "mode", {"nearest", "linear", "bilinear", "cubic", "bicubic"}));
  return CheckChoice(node, "padding_mode", {"zeros", "border", "reflection"});
}

// One gather of all taps, and their weighted sum.
absl::Status LowerGrid(Lowering& op) {
  const View& x = op.Input(0);
  const View& grid = op.Input(1);
  const int axes = x.rank() - 2;
  if (axes < 1 || grid.rank() != x.rank() || grid.dims[0] != x.dims[0] ||
      grid.dims.back() != axes ||
      std::ranges::count(x.dims.begin() + 2, x.dims.end(), 0) > 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("a grid of ", FormatDims(grid.dims),
                     " does not fit an input of ", FormatDims(x.dims)));
  }
  const int64_t batch = x.dims[0];
  const int64_t channels = x.dims[1];
  Dims dims = {batch, channels};
  dims.insert(dims.end(), grid.dims.begin() + 1, grid.dims.end() - 1);
  const int64_t points = ElementCount({dims.begin() + 2, dims.end()});
  const int64_t taps = TapCount(op.Text("mode", "linear"));
  GL_ASSIGN_OR_RETURN(const View coordinates,
                      op.Reshaped(grid, {batch, points, axes}));

  // Of each tap, as [batch, points, taps along each axis...].
  Dims tap_dims = {batch, points};
  tap_dims.resize(2 + axes, taps);
  Term place(op, op.Scalar(DataType::kInt64, 0));
  Term weight(op, op.Scalar(kWide, 1));
  Term inside(op, op.Scalar(DataType::kBool, 1));
  for (int axis = 0; axis < axes; ++axis) {
    const auto extent = static_cast<double>(x.dims[2 + axis]);
    View coordinate = Select(coordinates, 2, axes - 1 - axis);
    while (coordinate.rank() < x.rank()) coordinate = InsertAxis(coordinate, 2);
    const Term unit = Term(op, coordinate).Widened() + 1;
    const Term at = op.Int("align_corners", 0) != 0 ? unit / 2 * (extent - 1)
                                                    : (unit * extent - 1) / 2;
    Term index = Map(taps == 1 ? Opcode::kRound : Opcode::kFloor, at);
    if (taps > 1) {
      index = index + (Positions(op, tap_dims, 2 + axis) - (taps == 4 ? 1 : 0));
      weight = weight * WeightAt(index - at, taps);
    }
    index = Padded(op, index, extent);
    const Term fits = (index >= 0) & (index < extent);
    inside = inside & fits;
    place = place * extent + Where(fits, index, 0);
  }
  const int64_t all_taps = ElementCount({tap_dims.begin() + 2, tap_dims.end()});
  const auto per_channel = [&](const Term& term) -> absl::StatusOr<View> {
    GL_RETURN_IF_ERROR(term.view().status());
    return op.Reshaped(Broadcast(*term.view(), tap_dims).value(),
                       {batch, 1, points * all_taps});
  };
  GL_ASSIGN_OR_RETURN(
      const View picked,
      op.Allocate(x.type, {batch, channels, points * all_taps}));
  GL_ASSIGN_OR_RETURN(const View places, per_channel(place));
  GL_ASSIGN_OR_RETURN(
      const View pixels,
      op.Reshaped(x, {batch, channels,
                      ElementCount({x.dims.begin() + 2, x.dims.end()})}));
  const Term values(
      op, op.Emit(GatherElements{pixels, Broadcast(places, picked.dims).value(),
                                 2, picked}));
  GL_ASSIGN_OR_RETURN(View y,
                      Where(Term(op, per_channel(inside)),
                            values.Widened() * Term(op, per_channel(weight)), 0)
                          .view());
  GL_ASSIGN_OR_RETURN(y, op.Reshaped(y, {batch, channels, points, all_taps}));
  GL_ASSIGN_OR_RETURN(
      y, ReduceAxes(op, Reduction::kSum, y, all_taps > 1 ? Dims{3} : Dims{}));
  return op.SetOutput(Term(op, op.Reshaped(y, dims)).As(x.type).view());
}

// Each point is the matrix times the pixel's coordinates, of which x comes
// first.
absl::Status LowerAffineGrid(Lowering& op) {
  const View& theta = op.Input(0);
  GL_ASSIGN_OR_RETURN(const Dims size, op.Ints(1));
  const int axes = static_cast<int>(size.size()) - 2;
  if ((axes != 2 && axes != 3) || theta.dims != Dims{size[0], axes, axes + 1}) {
    return absl::InvalidArgumentError(
        absl::StrCat("matrices of ", FormatDims(theta.dims),
                     " do not fit a size of ", FormatDims(size)));
  }
  GL_RETURN_IF_ERROR(CheckDims(size));
  // As [batch, spatial axes..., coordinate].
  const auto column = [&](int index) {
    View view = Select(theta, 2, index);
    for (int axis = 0; axis < axes; ++axis) view = InsertAxis(view, 1);
    return Term(op, view).Widened();
  };
  Dims dims = {size[0]};
  dims.insert(dims.end(), size.begin() + 2, size.end());
  dims.push_back(axes);
  const DataType type = theta.type == DataType::kFloat64 ? theta.type : kWide;
  Term grid = column(axes);
  for (int axis = 1; axis <= axes; ++axis) {
    const auto extent = static_cast<double>(dims[axis]);
    const Term doubled = Positions(op, dims, axis).As(type) * 2;
    // As in ONNX Runtime, a single pixel that is aligned lies at 1.
    const Term coordinate =
        op.Int("align_corners", 0) != 0
            ? 1 - (2 * (extent - 1) - doubled) / std::max(extent - 1, 1.0)
            : (doubled + 1) / extent - 1;
    grid = grid + column(axes - axis) * coordinate;
  }
  return op.SetOutput(grid.As(theta.type).view());
}

// One spatial axis of Col2Im.
struct FoldedAxis {
  int64_t span() const { return (block - 1) * dilation + 1; }

  int64_t pixels = 0;
  int64_t block = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t windows = 0;
};

absl::StatusOr<std::vector<FoldedAxis>> FoldedAxes(const Lowering& op) {
  constexpr int64_t kLargest = int64_t{1} << 30;
  GL_ASSIGN_OR_RETURN(const Dims image, op.Ints(1));
  GL_ASSIGN_OR_RETURN(const Dims block, op.Ints(2));
  const size_t count = image.size();
  const auto list = [&op](std::string_view name, size_t size,
                          int64_t fallback) {
    return AttributeOr(op.node(), name, std::vector<int64_t>(size, fallback));
  };
  const auto strides = list("strides", count, 1);
  const auto dilations = list("dilations", count, 1);
  const auto pads = list("pads", 2 * count, 0);
  const auto fits = [](const auto& values, size_t size, int64_t least) {
    return values.size() == size &&
           std::ranges::all_of(values, [least](int64_t value) {
             return value >= least && value <= kLargest;
           });
  };
  if (count == 0 || !fits(image, count, 1) || !fits(block, count, 1) ||
      !fits(strides, count, 1) || !fits(dilations, count, 1) ||
      !fits(pads, 2 * count, 0))
    return absl::InvalidArgumentError(
        "it needs a size, a block, a stride and a dilation of 1 to 2^30, and "
        "two pads, for each axis");
  std::vector<FoldedAxis> axes;
  for (size_t i = 0; i < count; ++i) {
    FoldedAxis& axis = axes.emplace_back(image[i], block[i], strides[i],
                                         dilations[i], pads[i]);
    const int64_t room = image[i] + pads[i] + pads[count + i] - axis.span();
    if (room < 0)
      return absl::InvalidArgumentError(
          "its block is larger than its padded image");
    axis.windows = room / axis.stride + 1;
  }
  return axes;
}

// Makes [rows, pixels] of [rows, block * windows]. Each pixel gathers from the
// windows that reach it, so that the sums have a fixed order.
absl::StatusOr<View> Fold(Lowering& op, const View& x, const FoldedAxis& axis) {
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const int64_t near_windows =
      std::min((axis.span() - 1) / axis.stride + 1, axis.windows);
  const Dims dims = {axis.pixels, std::min(near_windows, axis.block)};
  GL_RETURN_IF_ERROR(CheckDims(dims));
  const Term at = Positions(op, dims, 0) + real(axis.before);
  // It tries each element of the block, or each window near it if those are
  // fewer.
  Term element = Positions(op, dims, 1);
  Term window = element;
  if (axis.block < near_windows) {
    window = (at - element * real(axis.dilation)) / real(axis.stride);
  } else {
    window = Min(at / real(axis.stride), real(axis.windows - 1)) - window;
    element = (at - window * real(axis.stride)) / real(axis.dilation);
  }
  const Term reaches =
      (window >= 0) & (window < real(axis.windows)) &
      (element < real(axis.block)) &
      Equal(window * real(axis.stride) + element * real(axis.dilation), at);
  GL_ASSIGN_OR_RETURN(
      const View places,
      Where(reaches, element * real(axis.windows) + window, 0).view());
  GL_ASSIGN_OR_RETURN(const View picked,
                      op.Allocate(x.type, {x.dims[0], dims[0], dims[1]}));
  const Term values(op, op.Emit(Gather{x, places, 1, picked}));
  GL_ASSIGN_OR_RETURN(
      const View sums,
      ReduceAxes(Reduction::kSum, Where(reaches, values.Widened(), 0), {2})
          .view());
  return Select(sums, 2, 0);
}

// Folds one axis at a time.
absl::Status LowerColumnsToImage(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const std::vector<FoldedAxis> axes, FoldedAxes(op));
  View x = op.Input(0);
  Dims blocks;
  Dims windows;
  for (const FoldedAxis& axis : axes) {
    blocks.push_back(axis.block);
    windows.push_back(axis.windows);
  }
  GL_RETURN_IF_ERROR(CheckDims(blocks));
  GL_RETURN_IF_ERROR(CheckDims(windows));
  int64_t block = ElementCount(blocks);
  if (x.rank() != 3 || x.dims[1] % block != 0 ||
      x.dims[2] != ElementCount(windows)) {
    return absl::InvalidArgumentError(
        absl::StrCat("an input of ", FormatDims(x.dims), " is not ",
                     FormatDims(windows), " windows of ", FormatDims(blocks)));
  }
  Dims dims = {x.dims[0], x.dims[1] / block};
  const int64_t images = dims[0] * dims[1];
  // After each fold it is [images, block, rest], and `rest` ends in the pixels.
  int64_t rest = x.dims[2];
  for (const FoldedAxis& axis : axes) {
    block /= axis.block;
    rest /= axis.windows;
    GL_ASSIGN_OR_RETURN(
        x, op.Reshaped(x, {images, axis.block, block, axis.windows, rest}));
    GL_ASSIGN_OR_RETURN(
        x, op.Reshaped(Permute(x, {0, 2, 4, 1, 3}),
                       {images * block * rest, axis.block * axis.windows}));
    GL_ASSIGN_OR_RETURN(x, Fold(op, x, axis));
    rest *= axis.pixels;
    dims.push_back(axis.pixels);
  }
  return op.SetOutput(
      Term(op, op.Reshaped(x, dims)).As(op.Input(0).type).view());
}

absl::Status CheckRegions(const Graph& /*graph*/, const Node& node) {
  GL_RETURN_IF_ERROR(CheckChoice(node, "mode", {"avg", "max"}));
  return CheckChoice(node, "coordinate_transformation_mode",
                     {"half_pixel", "output_half_pixel"});
}

absl::Status LowerRegions(Lowering& op) {
  const View& x = op.Input(0);
  const int64_t regions = op.Input(2).count();
  if (x.rank() != 4 || (x.count() == 0 && x.dims[1] > 0 && regions > 0))
    return absl::InvalidArgumentError(
        absl::StrCat("it cannot sample an input of ", FormatDims(x.dims)));
  RoiAlign step = {.in = ChannelsLast(x),
                   .scale = AttributeOr(op.node(), "spatial_scale", 1.0F),
                   .samples = op.Int("sampling_ratio", 0),
                   .half_pixel = op.node().opset >= 16 &&
                                 op.Text("coordinate_transformation_mode") !=
                                     "output_half_pixel",
                   .maximum = op.Text("mode") == "max"};
  GL_ASSIGN_OR_RETURN(step.regions, op.InputAs(1, {regions, 4}));
  GL_ASSIGN_OR_RETURN(step.images, op.InputAs(2, {regions}));
  GL_ASSIGN_OR_RETURN(
      step.out, op.Allocate(x.type, {regions, op.Int("output_height", 1),
                                     op.Int("output_width", 1), x.dims[1]}));
  GL_ASSIGN_OR_RETURN(const View out, op.Emit(std::move(step)));
  return op.SetOutput(ChannelsFirst(out));
}

}  // namespace

std::vector<Operator> SamplingOperators() {
  return {{.name = "AffineGrid",
           .first_opset = 20,
           .min_inputs = 2,
           .max_inputs = 2,
           .types = TypeClass::kFloat,
           .attributes = {{"align_corners"}},
           .host_inputs = {1},
           .lower = LowerAffineGrid},
          {.name = "Col2Im",
           .first_opset = 18,
           .min_inputs = 3,
           .max_inputs = 3,
           .types = TypeClass::kComputeFloat,
           .attributes = {{"dilations", AttributeKind::kInts},
                          {"pads", AttributeKind::kInts},
                          {"strides", AttributeKind::kInts}},
           .host_inputs = {1, 2},
           .runs_on_host = false,
           .lower = LowerColumnsToImage},
          {.name = "GridSample",
           .first_opset = 16,
           .min_inputs = 2,
           .max_inputs = 2,
           .types = TypeClass::kComputeFloat,
           .attributes = {{"align_corners"},
                          {"mode", AttributeKind::kString},
                          {"padding_mode", AttributeKind::kString}},
           .runs_on_host = false,
           .check = CheckGrid,
           .lower = LowerGrid},
          {.name = "RoiAlign",
           .first_opset = 10,
           .min_inputs = 3,
           .max_inputs = 3,
           .types = TypeClass::kComputeFloat,
           .attributes = {{"coordinate_transformation_mode",
                           AttributeKind::kString},
                          {"mode", AttributeKind::kString},
                          {"output_height"},
                          {"output_width"},
                          {"sampling_ratio"},
                          {"spatial_scale", AttributeKind::kFloat}},
           .runs_on_host = false,
           .check = CheckRegions,
           .lower = LowerRegions}};
}

}  // namespace graphlease::model
