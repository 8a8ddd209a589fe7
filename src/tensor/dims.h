#ifndef GRAPHLEASE_SRC_TENSOR_DIMS_H_
#define GRAPHLEASE_SRC_TENSOR_DIMS_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"

namespace graphlease {

using Dims = absl::InlinedVector<int64_t, 6>;

// The extents must have been checked, so that this cannot overflow.
inline int64_t ElementCount(const Dims& dims) {
  int64_t count = 1;
  for (const int64_t extent : dims) count *= extent;
  return count;
}

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_DIMS_H_
