// The one tensor type of steps: a strided window onto a numbered buffer.

#ifndef GRAPHLEASE_SRC_TENSOR_VIEW_H_
#define GRAPHLEASE_SRC_TENSOR_VIEW_H_

#include <cstdint>

#include "src/tensor/data_type.h"
#include "src/tensor/dims.h"

namespace graphlease {

// An index into the buffers of a plan, or of the Frame that launches it.
using BufferId = int;

// Element i is at offset + dot(i, strides), counted in elements. A stride may
// be negative, and zero in a view that is only read.
struct View {
  BufferId buffer = -1;
  DataType type = DataType::kFloat32;
  int64_t offset = 0;
  Dims dims;
  Dims strides;

  int rank() const { return static_cast<int>(dims.size()); }
  int64_t count() const { return ElementCount(dims); }
};

// Row-major without gaps, from the start of the buffer.
View DenseView(BufferId buffer, DataType type, const Dims& dims);

// Row-major without gaps, at any offset.
bool IsDense(const View& view);

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_VIEW_H_
