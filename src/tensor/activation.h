// What a GEMM's epilogue may apply to its result.

#ifndef GRAPHLEASE_SRC_TENSOR_ACTIVATION_H_
#define GRAPHLEASE_SRC_TENSOR_ACTIVATION_H_

#include <cstdint>

namespace graphlease {

enum class Activation : uint8_t { kNone, kRelu, kSilu, kGeluTanh, kGelu };

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_ACTIVATION_H_
