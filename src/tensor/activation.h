// What the epilogue of a GEMM or a convolution may apply to its result.

#ifndef GRAPHLEASE_SRC_TENSOR_ACTIVATION_H_
#define GRAPHLEASE_SRC_TENSOR_ACTIVATION_H_

#include <cstdint>

namespace graphlease {

enum class Activation : uint8_t {
  kNone,
  kRelu,
  kSilu,
  kGeluTanh,
  kGelu,
  // A RowProduct takes neither of these.
  kHardSwish,
  kRelu6,
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_ACTIVATION_H_
