#include "src/kernels/image/planes.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <utility>

#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

std::optional<PlaneAxis> AxisOf(const Window& window, int axis, const View& in,
                                const View& out) {
  if (axis < 0) return PlaneAxis();
  constexpr int64_t kLimit = int64_t{1} << 28;
  constexpr int64_t kSpareWindows = 256;
  const WindowAxis& taps = window[axis];
  const int64_t from = in.dims[1 + axis];
  const int64_t to = out.dims[1 + axis];
  if (std::max({from, to, taps.span(), taps.pad_before, taps.pad_after}) >
          kLimit ||
      (to + kSpareWindows) * taps.stride > kLimit)
    return std::nullopt;
  const auto narrow = [](int64_t n) { return static_cast<int>(n); };
  return PlaneAxis{narrow(from),          narrow(to),
                   narrow(taps.taps),     narrow(taps.stride),
                   narrow(taps.dilation), narrow(taps.pad_before)};
}

}  // namespace

std::optional<PlaneLayout> PlaneLayoutOf(const View& image) {
  if (image.rank() > 4) return std::nullopt;
  int64_t span = 0;
  for (int axis = 1; axis < image.rank(); ++axis)
    span += (image.dims[axis] - 1) * std::abs(ByteStride(image, axis));
  if (!std::in_range<int>(span) || !std::in_range<int>(image.dims.back()))
    return std::nullopt;
  const auto stride = [&image](int axis) {
    return image.dims[axis] > 1 ? static_cast<int>(ByteStride(image, axis)) : 0;
  };
  return PlaneLayout{ByteOffset(image), ByteStride(image, 0),
                     image.rank() == 4 ? stride(1) : 0,
                     stride(image.rank() - 2), stride(image.rank() - 1)};
}

View AsImage(const View& filter) {
  View taps = filter;
  std::swap(taps.dims.front(), taps.dims.back());
  std::swap(taps.strides.front(), taps.strides.back());
  return taps;
}

std::optional<PlaneWindow> PlaneWindowOf(const Window& window, const View& in,
                                         const View& out) {
  const int axes = static_cast<int>(window.size());
  const std::optional<PlaneAxis> rows = AxisOf(window, axes - 2, in, out);
  const std::optional<PlaneAxis> columns = AxisOf(window, axes - 1, in, out);
  if (axes > 2 || !rows || !columns) return std::nullopt;
  return PlaneWindow{*rows, *columns};
}

}  // namespace graphlease::kernels
