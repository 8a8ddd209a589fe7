#ifndef GRAPHLEASE_SRC_TENSOR_REDUCTION_H_
#define GRAPHLEASE_SRC_TENSOR_REDUCTION_H_

#include <cstdint>

namespace graphlease {

enum class Reduction : uint8_t { kSum, kMean, kMax, kMin, kProduct };

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_REDUCTION_H_
