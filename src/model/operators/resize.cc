// Resize.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/host/emitter.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/image_steps.h"
#include "src/model/ir/number.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/computed_taps.h"
#include "src/model/operators/indexing.h"
#include "src/model/operators/interpolation.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/tensor/data_type.h"
#include "src/tensor/sliding_window.h"

namespace graphlease::model {
namespace {

constexpr int kRoi = 1;
constexpr int kScales = 2;
constexpr int kSizes = 3;
// Taps name their inputs in an int32.
constexpr int64_t kMaxExtent = std::numeric_limits<int32_t>::max();

using AspectRatio = Interpolation::AspectRatio;

bool IsGiven(const Lowering& op, int input) {
  return op.HasInput(input) && op.Input(input).count() > 0;
}

absl::StatusOr<std::vector<float>> Reals(const Lowering& op, int input,
                                         size_t count) {
  if (!IsGiven(op, input) || !IsFloat(op.Input(input).type) ||
      op.Input(input).count() != static_cast<int64_t>(count)) {
    return absl::InvalidArgumentError(
        absl::StrCat("input ", input, " must hold ", count, " real numbers"));
  }
  std::vector<float> values(count);
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = static_cast<float>(op.Element(op.Input(input), i).real);
  return values;
}

absl::Status SetExtent(float extent, ResizedAxis& axis) {
  const bool usable = axis.scale > 0 && extent <= 0x1p48F;
  if (!usable) {
    return absl::InvalidArgumentError(absl::StrCat(
        "an axis of extent ", axis.from, " cannot be scaled by ", axis.scale));
  }
  axis.to = axis.scale == 1 ? axis.from : static_cast<int64_t>(extent);
  return absl::OkStatus();
}

absl::Status ApplyScales(const Lowering& op,
                         const std::vector<ResizedAxis*>& axes) {
  GL_ASSIGN_OR_RETURN(const std::vector<float> scales,
                      Reals(op, kScales, axes.size()));
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i]->scale = scales[i];
    GL_RETURN_IF_ERROR(
        SetExtent(scales[i] * static_cast<float>(axes[i]->from), *axes[i]));
  }
  return absl::OkStatus();
}

absl::Status ApplySizes(const Lowering& op, AspectRatio policy,
                        const std::vector<ResizedAxis*>& axes) {
  GL_ASSIGN_OR_RETURN(const Dims sizes, op.Ints(kSizes));
  if (sizes.size() != axes.size() || IsGiven(op, kScales)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it takes either ", axes.size(), " scales or as many sizes"));
  }
  std::vector<float> scales;
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& axis = *axes[i];
    axis.to = sizes[i];
    if (axis.to < 0 || (axis.from == 0 && axis.to > 0)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "an axis of extent ", axis.from, " cannot be resized to ", axis.to));
    }
    if (axis.from > 0)
      axis.scale = static_cast<float>(axis.to) / static_cast<float>(axis.from);
    scales.push_back(axis.scale);
  }
  if (policy == AspectRatio::kStretch) return absl::OkStatus();
  for (ResizedAxis* axis : axes) {
    axis->scale = policy == AspectRatio::kNotLarger ? std::ranges::min(scales)
                                                    : std::ranges::max(scales);
    GL_RETURN_IF_ERROR(SetExtent(
        std::round(axis->scale * static_cast<float>(axis->from)), *axis));
  }
  return absl::OkStatus();
}

// One for each axis of the input.
absl::StatusOr<std::vector<ResizedAxis>> AxesOf(const Lowering& op,
                                                const Interpolation& how) {
  const View& x = op.Input(0);
  std::vector<ResizedAxis> all;
  for (const int64_t extent : x.dims) all.push_back({extent, extent});
  std::vector<int64_t> named(x.rank());
  std::iota(named.begin(), named.end(), 0);
  named = AttributeOr(op.node(), "axes", named);
  GL_ASSIGN_OR_RETURN(const Dims resolved,
                      ResolveAxes(Dims(named.begin(), named.end()), x.rank()));
  std::vector<ResizedAxis*> axes;
  for (const int64_t axis : resolved) axes.push_back(&all[axis]);

  GL_RETURN_IF_ERROR(IsGiven(op, kSizes)
                         ? ApplySizes(op, how.aspect_ratio, axes)
                         : ApplyScales(op, axes));
  if (how.coordinates == Interpolation::Coordinates::kCropAndResize) {
    GL_ASSIGN_OR_RETURN(const std::vector<float> roi,
                        Reals(op, kRoi, 2 * axes.size()));
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i]->start = roi[i];
      axes[i]->end = roi[axes.size() + i];
    }
  }
  return all;
}

float OutsideValue(const Lowering& op) {
  return AttributeOr(op.node(), "extrapolation_value", 0.0F);
}

absl::StatusOr<Taps> MakeTaps(Lowering& op, const Interpolation& how,
                              const ResizedAxis& axis) {
  const TapTable table =
      MakeTapTable(axis.changes() ? how : Interpolation(), axis);
  const Dims dims = {axis.to, table.taps};
  Taps taps;
  GL_ASSIGN_OR_RETURN(taps.sources,
                      op.Generate(DataType::kInt32, dims, [&](int64_t i) {
                        return Number{.integer = table.sources[i]};
                      }));
  GL_ASSIGN_OR_RETURN(taps.weights,
                      op.Generate(DataType::kFloat32, dims, [&](int64_t i) {
                        return Number{.real = table.weights[i]};
                      }));
  return taps;
}

absl::StatusOr<View> ResizeImage(Lowering& op, const Interpolation& how,
                                 const View& image,
                                 std::span<const ResizedAxis> spatial) {
  Resample step{.in = image, .outside = OutsideValue(op)};
  Dims dims = image.dims;
  for (size_t i = 0; i < spatial.size(); ++i) {
    dims[i + 1] = spatial[i].to;
    GL_ASSIGN_OR_RETURN(step.axes.emplace_back(),
                        MakeTaps(op, how, spatial[i]));
  }
  GL_ASSIGN_OR_RETURN(step.out, op.Allocate(image.type, dims));
  return op.Emit(std::move(step));
}

bool IsLong(const Interpolation& how, const ResizedAxis& axis) {
  return axis.from > kMaxExtent ||
         axis.to > kMaxTableElements / FootprintOf(how, axis).taps;
}

// Resizes the one spatial axis in pieces, whose taps share their scratch.
absl::StatusOr<View> ResizeLongAxis(Lowering& op, const Interpolation& how,
                                    const View& image,
                                    const ResizedAxis& axis) {
  constexpr int64_t kPieceTaps = int64_t{1} << 24;
  if (std::max(axis.from, axis.to) > kMaxExtent) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "it resizes an axis from ", axis.from, " to ", axis.to,
        " elements, and the limit is ", kMaxExtent, "; resize it in parts"));
  }
  const int64_t longest =
      std::max<int64_t>(kPieceTaps / FootprintOf(how, axis).taps, 1);
  // Even pieces, since a short last one would get a table.
  const int64_t piece = axis.to / (axis.to / longest + 1) + 1;
  std::vector<View> pieces;
  for (int64_t first = 0; first < axis.to; first += piece) {
    const int64_t count = std::min(piece, axis.to - first);
    Resample step{.in = image, .outside = OutsideValue(op)};
    GL_ASSIGN_OR_RETURN(step.axes.emplace_back(),
                        ComputeTaps(op, how, axis, first, count));
    GL_ASSIGN_OR_RETURN(step.out, op.Allocate(image.type, {image.dims[0], count,
                                                           image.dims[2]}));
    GL_ASSIGN_OR_RETURN(pieces.emplace_back(), op.Emit(std::move(step)));
  }
  return Concatenate(op, pieces, 1);
}

// For what is not [batch, channels, spatial...], or has a long axis: each axis
// in turn is the one spatial axis of an image.
absl::StatusOr<View> ResizeEachAxis(Lowering& op, const Interpolation& how,
                                    View x, std::span<const ResizedAxis> axes) {
  for (int i = 0; i < std::ssize(axes); ++i) {
    if (!axes[i].changes()) continue;
    Dims dims = x.dims;
    const int64_t before = ElementCount(Dims(dims.begin(), dims.begin() + i));
    GL_ASSIGN_OR_RETURN(
        x, op.Reshaped(x, {before, dims[i], x.count() / before / dims[i]}));
    GL_ASSIGN_OR_RETURN(x, IsLong(how, axes[i])
                               ? ResizeLongAxis(op, how, x, axes[i])
                               : ResizeImage(op, how, x, axes.subspan(i, 1)));
    dims[i] = axes[i].to;
    x = DenseView(x.buffer, x.type, dims);
  }
  return x;
}

absl::Status LowerResize(Lowering& op) {
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const Interpolation how, InterpolationOf(op.node()));
  GL_ASSIGN_OR_RETURN(const std::vector<ResizedAxis> axes, AxesOf(op, how));
  Dims dims;
  for (const ResizedAxis& axis : axes) dims.push_back(axis.to);
  GL_RETURN_IF_ERROR(CheckDims(dims));
  if (ElementCount(dims) == 0) return op.SetOutput(op.Allocate(x.type, dims));

  const auto first = std::ranges::find_if(axes, &ResizedAxis::changes);
  if (first == axes.end() || first - axes.begin() < 2 ||
      x.rank() > 2 + kMaxSpatialAxes ||
      std::ranges::any_of(
          axes, [&how](const ResizedAxis& axis) { return IsLong(how, axis); }))
    return op.SetOutput(ResizeEachAxis(op, how, x, axes));
  GL_ASSIGN_OR_RETURN(const View out, ResizeImage(op, how, ChannelsLast(x),
                                                  std::span(axes).subspan(2)));
  return op.SetOutput(ChannelsFirst(out));
}

absl::Status CheckResize(const Graph& /*graph*/, const Node& node) {
  return InterpolationOf(node).status();
}

}  // namespace

std::vector<Operator> ResizeOperators() {
  using enum AttributeKind;
  return {{.name = "Resize",
           .first_opset = 11,
           .max_inputs = 4,
           .types = TypeClass::kComputeFloat,
           .attributes = {{"antialias"},
                          {"axes", kInts},
                          {"coordinate_transformation_mode", kString},
                          {"cubic_coeff_a", kFloat},
                          {"exclude_outside"},
                          {"extrapolation_value", kFloat},
                          {"keep_aspect_ratio_policy", kString},
                          {"mode", kString},
                          {"nearest_mode", kString}},
           .host_inputs = {kRoi, kScales, kSizes},
           .runs_on_host = false,
           .check = CheckResize,
           .lower = LowerResize}};
}

}  // namespace graphlease::model
