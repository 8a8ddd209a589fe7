#ifndef GRAPHLEASE_SRC_TENSOR_DIMS_H_
#define GRAPHLEASE_SRC_TENSOR_DIMS_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"

namespace graphlease {

using Dims = absl::InlinedVector<int64_t, 6>;

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_DIMS_H_
