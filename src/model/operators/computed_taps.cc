#include "src/model/operators/computed_taps.h"

#include <cstdint>

#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/model/host/emitter.h"
#include "src/model/operators/interpolation.h"
#include "src/model/operators/reduction.h"
#include "src/model/operators/term.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"
#include "src/tensor/reduction.h"
#include "src/tensor/steps/image.h"

namespace graphlease::model {
namespace {

using Coordinates = Interpolation::Coordinates;
using Mode = Interpolation::Mode;
using Rounding = Interpolation::Rounding;

constexpr DataType kReal = DataType::kFloat32;
constexpr DataType kIndex = DataType::kInt64;

// Where each output `x` lies in the input, rounded as in the table.
Term Locate(Coordinates coordinates, const ResizedAxis& axis, const Term& x) {
  const auto from = static_cast<float>(axis.from);
  const auto to = static_cast<float>(axis.to);
  const auto centered = [&] { return (x + 0.5) / axis.scale - 0.5; };
  switch (coordinates) {
    case Coordinates::kHalfPixel:
      break;
    case Coordinates::kHalfPixelSymmetric:
      return centered() + from / 2 * (1 - to / (axis.scale * from));
    case Coordinates::kPyTorchHalfPixel:
      return axis.to > 1 ? centered() : x;
    case Coordinates::kTfHalfPixel:
      return (x + 0.5) / axis.scale;
    case Coordinates::kAlignCorners:
      return axis.to > 1 ? x * (from - 1) / (to - 1) : x;
    case Coordinates::kAsymmetric:
      return x / axis.scale;
    case Coordinates::kCropAndResize:
      if (axis.to == 1) return x + (axis.start + axis.end) * (from - 1) / 2;
      return x * (axis.end - axis.start) * (from - 1) / (to - 1) +
             axis.start * (from - 1);
  }
  return centered();
}

// Whether the nearest input is the one above.
Term RoundsUp(Rounding rounding, const Term& fraction) {
  if (rounding == Rounding::kPreferFloor) return fraction > 0.5;
  if (rounding == Rounding::kPreferCeil) return fraction >= 0.5;
  return fraction > (rounding == Rounding::kFloor ? 1 : 0);
}

Term Filter(const Interpolation& how, const Term& d) {
  if (how.mode == Mode::kLinear) return Max(1 - d, 0);
  const double a = how.cubic_coefficient;
  return Where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1,
               Where(d < 2, a * (((d - 5) * d + 8) * d - 4), 0));
}

}  // namespace

absl::StatusOr<Taps> ComputeTaps(Emitter& emitter, const Interpolation& how,
                                 const ResizedAxis& axis, int64_t first,
                                 int64_t count) {
  const auto [stretch, radius, taps] = FootprintOf(how, axis);
  const Dims dims = {count, taps};
  const auto last = static_cast<double>(axis.from - 1);
  const Term x = Locate(
      how.coordinates, axis,
      (Positions(emitter, dims, 0) + static_cast<double>(first)).As(kReal));
  // Float32 cannot tell neighbouring inputs apart, so taps count from `below`.
  const Term below = Map(Opcode::kFloor, x);
  const Term fraction = x - below;
  const bool is_nearest = how.mode == Mode::kNearest;
  const Term offset = is_nearest ? RoundsUp(how.rounding, fraction)
                                 : Map(Opcode::kFloor, fraction - radius) + 1 +
                                       Positions(emitter, dims, 1);
  const Term at = below.As(kIndex) + offset;
  Term sources = Min(Max(at, 0), last);
  Term weights(emitter, Broadcast(emitter.Scalar(kReal, 1), dims).value());
  if (!is_nearest)
    weights = Filter(how, Map(Opcode::kAbs, offset - fraction) / stretch);
  if (!is_nearest && (how.exclude_outside || how.antialias)) {
    if (how.exclude_outside) weights = Where(Equal(sources, at), weights, 0);
    const Term sum = ReduceAxes(Reduction::kSum, weights, {1});
    weights = weights / Where(Equal(sum, 0), 1, sum);
  }
  if (how.coordinates == Coordinates::kCropAndResize) {
    const Term exact = x.As(DataType::kFloat64);
    sources = Where((exact >= 0) & (exact <= last), sources, -1);
  }
  Taps result;
  GL_ASSIGN_OR_RETURN(result.sources, sources.As(DataType::kInt32).view());
  GL_ASSIGN_OR_RETURN(result.weights, weights.view());
  return result;
}

}  // namespace graphlease::model
