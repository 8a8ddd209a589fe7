// Which inputs each output of a Resize is made of, along one axis. The planner
// works this out, so one kernel serves every mode.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_INTERPOLATION_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_INTERPOLATION_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "src/model/ir/graph.h"

namespace graphlease::model {

// Resize's attributes. The default changes nothing at a scale of one.
struct Interpolation {
  enum class Mode : uint8_t { kNearest, kLinear, kCubic };
  enum class Rounding : uint8_t { kPreferFloor, kPreferCeil, kFloor, kCeil };
  enum class Coordinates : uint8_t {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPyTorchHalfPixel,
    kTfHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kCropAndResize,
  };
  enum class AspectRatio : uint8_t { kStretch, kNotLarger, kNotSmaller };

  Mode mode = Mode::kNearest;
  Rounding rounding = Rounding::kPreferFloor;
  Coordinates coordinates = Coordinates::kHalfPixel;
  AspectRatio aspect_ratio = AspectRatio::kStretch;
  float cubic_coefficient = 0;
  bool exclude_outside = false;
  bool antialias = false;
};

// Gives kUnimplemented for a mode that it does not know.
absl::StatusOr<Interpolation> InterpolationOf(const Node& node);

struct ResizedAxis {
  int64_t from = 1;
  int64_t to = 1;
  float scale = 1;
  // The part to crop, as fractions of the input.
  float start = 0;
  float end = 1;

  bool changes() const {
    return from != to || scale != 1 || start != 0 || end != 1;
  }
};

// How much antialiasing widens the filter, how far it then reaches to each
// side, and how many inputs that covers.
struct Footprint {
  double stretch = 1;
  double radius = 1;
  int64_t taps = 1;
};

// Here and below, both extents must be positive and fit in an int32, and the
// scale must be positive.
Footprint FootprintOf(const Interpolation& how, const ResizedAxis& axis);

// Row-major [to, taps], as in Taps.
struct TapTable {
  int64_t taps = 1;
  std::vector<int32_t> sources;
  std::vector<float> weights;
};

TapTable MakeTapTable(const Interpolation& how, const ResizedAxis& axis);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_INTERPOLATION_H_
