#include "src/model/ir/view.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/model/ir/tensor.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {

int64_t PositionOf(const View& view, int64_t index) {
  int64_t position = view.offset;
  for (int axis = view.rank() - 1; axis >= 0 && index != 0; --axis) {
    position += index % view.dims[axis] * view.strides[axis];
    index /= view.dims[axis];
  }
  return position;
}

bool SameElements(const View& a, const View& b) {
  if (a.buffer != b.buffer || a.offset != b.offset) return false;
  const View flat_a = Coalesce(a);
  const View flat_b = Coalesce(b);
  return flat_a.dims == flat_b.dims && flat_a.strides == flat_b.strides;
}

View Coalesce(const View& view) {
  View result{view.buffer, view.type, view.offset};
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t extent = view.dims[axis];
    const int64_t stride = view.strides[axis];
    if (extent == 1) continue;
    if (result.rank() > 0 && result.strides.back() == stride * extent) {
      result.dims.back() *= extent;
      result.strides.back() = stride;
    } else {
      result.dims.push_back(extent);
      result.strides.push_back(stride);
    }
  }
  return result;
}

View Permute(const View& view, const Dims& order) {
  View result = view;
  for (int axis = 0; axis < view.rank(); ++axis) {
    result.dims[axis] = view.dims[order[axis]];
    result.strides[axis] = view.strides[order[axis]];
  }
  return result;
}

View TransposeMatrix(const View& view) {
  View result = view;
  const int last = view.rank() - 1;
  std::swap(result.dims[last - 1], result.dims[last]);
  std::swap(result.strides[last - 1], result.strides[last]);
  return result;
}

View Slice(const View& view, int axis, int64_t start, int64_t count,
           int64_t step) {
  View result = view;
  result.dims[axis] = count;
  if (count > 0) result.offset += start * view.strides[axis];
  // A step that is never taken may be large enough to overflow.
  if (count > 1) result.strides[axis] *= step;
  return result;
}

View Select(const View& view, int axis, int64_t index) {
  View result = Slice(view, axis, index, 1);
  result.dims.erase(result.dims.begin() + axis);
  result.strides.erase(result.strides.begin() + axis);
  return result;
}

View InsertAxis(const View& view, int axis) {
  View result = view;
  result.dims.insert(result.dims.begin() + axis, 1);
  result.strides.insert(result.strides.begin() + axis, 0);
  return result;
}

std::optional<View> Reshape(const View& view, const Dims& dims) {
  View result = DenseView(view.buffer, view.type, dims);
  if (view.count() == 0) return result;
  result.offset = view.offset;
  if (IsDense(view)) return result;
  return Compose(view, DenseView(view.buffer, view.type, dims));
}

std::optional<View> Broadcast(const View& view, const Dims& dims) {
  const int added = static_cast<int>(dims.size()) - view.rank();
  if (added < 0) return std::nullopt;
  View result{view.buffer, view.type, view.offset, dims, Dims(dims.size(), 0)};
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.dims[axis] == dims[added + axis]) {
      result.strides[added + axis] = view.strides[axis];
    } else if (view.dims[axis] != 1) {
      return std::nullopt;
    }
  }
  return result;
}

std::optional<Dims> BroadcastDims(const Dims& a, const Dims& b) {
  Dims result = a.size() > b.size() ? a : b;
  const Dims& shorter = a.size() > b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& extent = result[result.size() - shorter.size() + axis];
    if (extent == 1) {
      extent = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != extent) {
      return std::nullopt;
    }
  }
  return result;
}

// A position in the dense buffer is a number whose digits are indices into
// `source`. The mapping is affine as long as no digit ever carries or borrows.
std::optional<View> Compose(const View& source, const View& reader) {
  const View flat = Coalesce(source);
  const Dims places = DenseView(flat.buffer, flat.type, flat.dims).strides;
  View result{source.buffer, source.type, source.offset, reader.dims,
              Dims(reader.dims.size(), 0)};
  Dims lowest(flat.dims.size());
  for (int digit = 0; digit < flat.rank(); ++digit) {
    lowest[digit] = reader.offset / places[digit] % flat.dims[digit];
    result.offset += lowest[digit] * flat.strides[digit];
  }
  Dims highest = lowest;
  for (int axis = 0; axis < reader.rank(); ++axis) {
    if (reader.dims[axis] == 1) continue;
    int64_t stride = reader.strides[axis];
    for (int digit = 0; digit < flat.rank() && stride != 0; ++digit) {
      const int64_t step = stride / places[digit];
      stride %= places[digit];
      (step < 0 ? lowest : highest)[digit] += step * (reader.dims[axis] - 1);
      if (lowest[digit] < 0 || highest[digit] >= flat.dims[digit])
        return std::nullopt;
      result.strides[axis] += step * flat.strides[digit];
    }
  }
  return result;
}

std::string FormatView(const View& view) {
  std::string text = absl::StrCat("%", view.buffer, ":", NameOf(view.type),
                                  FormatDims(view.dims));
  if (!IsDense(view)) absl::StrAppend(&text, "/", FormatDims(view.strides));
  if (view.offset != 0) absl::StrAppend(&text, "+", view.offset);
  return text;
}

void AppendKey(const View& view, std::string& key) {
  const auto append = [&key](int64_t field) {
    key.append(reinterpret_cast<const char*>(&field), sizeof(field));
  };
  append(view.buffer);
  append(static_cast<int64_t>(view.type));
  append(view.offset);
  append(view.rank());
  for (int axis = 0; axis < view.rank(); ++axis) {
    append(view.dims[axis]);
    append(view.dims[axis] == 1 ? 0 : view.strides[axis]);
  }
}

}  // namespace graphlease::model
