// Strided windows onto a plan's buffers, and the algebra that lets reshaping,
// transposing, slicing and broadcasting cost nothing.

#ifndef GRAPHLEASE_SRC_MODEL_IR_VIEW_H_
#define GRAPHLEASE_SRC_MODEL_IR_VIEW_H_

#include <cstdint>
#include <optional>
#include <string>

#include "src/model/ir/tensor.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {

// An index into Plan::buffers.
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

// Where in its buffer the view's `index`th element, in row-major order, is.
int64_t PositionOf(const View& view, int64_t index);

// Whether both visit the same elements in the same row-major order, whatever
// their shapes.
bool SameElements(const View& a, const View& b);

// The same elements in the same order, in as few dimensions as possible.
View Coalesce(const View& view);

// Dimension i of the result is dimension `order[i]` of `view`.
View Permute(const View& view, const Dims& order);

// Exchanges the last two dimensions.
View TransposeMatrix(const View& view);

// Keeps `count` indices along `axis`: start, start + step, ...
View Slice(const View& view, int axis, int64_t start, int64_t count,
           int64_t step = 1);

// Keeps one index along `axis`, and drops that dimension.
View Select(const View& view, int axis, int64_t index);

// Adds a dimension of extent one before `axis`.
View InsertAxis(const View& view, int axis);

// Empty if strides cannot express it. The element counts must be equal.
std::optional<View> Reshape(const View& view, const Dims& dims);

// By NumPy's rules. Empty if the shapes do not allow it.
std::optional<View> Broadcast(const View& view, const Dims& dims);
std::optional<Dims> BroadcastDims(const Dims& a, const Dims& b);

// If a buffer held the elements of `source` densely, and `reader` were a view
// of that buffer, the view that reads the same values straight from `source`.
// Empty if strides cannot express it.
std::optional<View> Compose(const View& source, const View& reader);

// As "%3:f16[128,384]", with the offset and strides where they are not plain.
std::string FormatView(const View& view);

// Appends bytes that are equal exactly when the views are.
void AppendKey(const View& view, std::string& key);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_IR_VIEW_H_
