// Views that are a matrix whose rows may have gaps between them, as some of the
// channels of an image are.

#ifndef GRAPHLEASE_SRC_TENSOR_ROW_PITCH_H_
#define GRAPHLEASE_SRC_TENSOR_ROW_PITCH_H_

#include <cstdint>
#include <optional>

#include "src/tensor/view.h"

namespace graphlease {

// In elements. Empty unless the rows along the last axis are contiguous, evenly
// spaced and in order. The view has an axis.
inline std::optional<int64_t> RowPitch(const View& view) {
  const int64_t width = view.dims.back();
  if (width > 1 && view.strides.back() != 1) return std::nullopt;
  int64_t pitch = width;
  int64_t rows = 1;
  for (int axis = view.rank() - 2; axis >= 0; --axis) {
    if (view.dims[axis] == 1) continue;
    if (rows == 1) pitch = view.strides[axis];
    if (pitch < width || view.strides[axis] != rows * pitch)
      return std::nullopt;
    rows *= view.dims[axis];
  }
  return pitch;
}

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_ROW_PITCH_H_
