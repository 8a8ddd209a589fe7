// The algebra of views, which lets reshaping, transposing, slicing and
// broadcasting cost nothing.

#ifndef GRAPHLEASE_SRC_MODEL_IR_VIEW_H_
#define GRAPHLEASE_SRC_MODEL_IR_VIEW_H_

#include <cstdint>
#include <optional>
#include <string>

#include "src/model/ir/tensor.h"
#include "src/tensor/data_type.h"
#include "src/tensor/view.h"

namespace graphlease::model {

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
