#include "src/tensor/view.h"

#include <algorithm>
#include <cstdint>

namespace graphlease {

View DenseView(BufferId buffer, DataType type, const Dims& dims) {
  View view{buffer, type, 0, dims, dims};
  int64_t stride = 1;
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    view.strides[axis] = stride;
    stride *= std::max<int64_t>(dims[axis], 1);
  }
  return view;
}

bool IsDense(const View& view) {
  int64_t stride = 1;
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    if (view.dims[axis] != 1 && view.strides[axis] != stride) return false;
    stride *= view.dims[axis];
  }
  return true;
}

}  // namespace graphlease
