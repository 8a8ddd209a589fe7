#include "src/model/operators/interpolation.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/operators/lowering.h"

namespace graphlease::model {
namespace {

using Coordinates = Interpolation::Coordinates;
using Mode = Interpolation::Mode;
using Rounding = Interpolation::Rounding;

// `names` are in the order of the enumeration, whose first is the default.
template <typename Enum>
absl::Status Choose(const Node& node, const char* attribute,
                    std::initializer_list<std::string_view> names,
                    Enum& choice) {
  const auto* name = FindAttribute<std::string>(node, attribute);
  if (name == nullptr) return absl::OkStatus();
  const auto* found = std::ranges::find(names, *name);
  if (found == names.end()) {
    return absl::UnimplementedError(
        absl::StrCat("its ", attribute, " '", *name, "' is not supported"));
  }
  choice = static_cast<Enum>(found - names.begin());
  return absl::OkStatus();
}

// Where an output lies in the input. This is in float32 as in other engines,
// because its rounding decides which input is the nearest.
float Locate(Coordinates coordinates, const ResizedAxis& axis, int64_t index) {
  const auto x = static_cast<float>(index);
  const auto from = static_cast<float>(axis.from);
  const auto to = static_cast<float>(axis.to);
  const float centered = (x + 0.5F) / axis.scale - 0.5F;
  switch (coordinates) {
    case Coordinates::kHalfPixel:
      break;
    case Coordinates::kHalfPixelSymmetric:
      return from / 2 * (1 - to / (axis.scale * from)) + centered;
    case Coordinates::kPyTorchHalfPixel:
      return axis.to > 1 ? centered : 0;
    case Coordinates::kTfHalfPixel:
      return (x + 0.5F) / axis.scale;
    case Coordinates::kAlignCorners:
      return axis.to > 1 ? x * (from - 1) / (to - 1) : 0;
    case Coordinates::kAsymmetric:
      return x / axis.scale;
    case Coordinates::kCropAndResize:
      if (axis.to == 1) return (axis.start + axis.end) * (from - 1) / 2;
      return axis.start * (from - 1) +
             x * (axis.end - axis.start) * (from - 1) / (to - 1);
  }
  return centered;
}

double Nearest(Rounding rounding, double x) {
  if (rounding == Rounding::kPreferFloor) return std::ceil(x - 0.5);
  if (rounding == Rounding::kPreferCeil) return std::floor(x + 0.5);
  return rounding == Rounding::kFloor ? std::floor(x) : std::ceil(x);
}

// The weight of an input at the distance `d`, which is not negative.
double Filter(const Interpolation& how, double d) {
  if (how.mode == Mode::kLinear) return std::max(1 - d, 0.0);
  const double a = how.cubic_coefficient;
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

}  // namespace

absl::StatusOr<Interpolation> InterpolationOf(const Node& node) {
  Interpolation how{
      .cubic_coefficient = AttributeOr(node, "cubic_coeff_a", -0.75F),
      .exclude_outside = AttributeOr<int64_t>(node, "exclude_outside", 0) != 0,
      .antialias = AttributeOr<int64_t>(node, "antialias", 0) != 0};
  GL_RETURN_IF_ERROR(
      Choose(node, "mode", {"nearest", "linear", "cubic"}, how.mode));
  GL_RETURN_IF_ERROR(
      Choose(node, "nearest_mode",
             {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"},
             how.rounding));
  GL_RETURN_IF_ERROR(
      Choose(node, "coordinate_transformation_mode",
             {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
              "tf_half_pixel_for_nn", "align_corners", "asymmetric",
              "tf_crop_and_resize"},
             how.coordinates));
  GL_RETURN_IF_ERROR(Choose(node, "keep_aspect_ratio_policy",
                            {"stretch", "not_larger", "not_smaller"},
                            how.aspect_ratio));
  return how;
}

Footprint FootprintOf(const Interpolation& how, const ResizedAxis& axis) {
  if (how.mode == Mode::kNearest) return {};
  // Antialiasing widens the filter as much as the image shrinks.
  const double stretch = how.antialias ? std::max(1.0 / axis.scale, 1.0) : 1;
  const double radius = (how.mode == Mode::kCubic ? 2 : 1) * stretch;
  return {stretch, radius, static_cast<int64_t>(std::ceil(2 * radius))};
}

TapTable MakeTapTable(const Interpolation& how, const ResizedAxis& axis) {
  const auto [stretch, radius, taps] = FootprintOf(how, axis);
  TapTable table{.taps = taps};
  table.sources.resize(axis.to * table.taps, -1);
  table.weights.resize(axis.to * table.taps, 1);
  const auto last = static_cast<double>(axis.from - 1);
  for (int64_t i = 0; i < axis.to; ++i) {
    const double x = Locate(how.coordinates, axis, i);
    const bool inside = x >= 0 && x <= last;
    if (how.coordinates == Coordinates::kCropAndResize && !inside) continue;
    const std::span sources(&table.sources[i * table.taps], table.taps);
    const std::span weights(&table.weights[i * table.taps], table.taps);
    if (how.mode == Mode::kNearest) {
      sources[0] =
          static_cast<int32_t>(std::clamp(Nearest(how.rounding, x), 0.0, last));
      continue;
    }
    double sum = 0;
    for (int64_t tap = 0; tap < table.taps; ++tap) {
      const double at = std::floor(x - radius) + static_cast<double>(tap + 1);
      const double source = std::clamp(at, 0.0, last);
      const double weight = how.exclude_outside && source != at
                                ? 0
                                : Filter(how, std::abs(at - x) / stretch);
      sources[tap] = static_cast<int32_t>(source);
      weights[tap] = static_cast<float>(weight);
      sum += weight;
    }
    if (sum == 0) continue;
    for (float& weight : weights) weight = static_cast<float>(weight / sum);
  }
  return table;
}

}  // namespace graphlease::model
