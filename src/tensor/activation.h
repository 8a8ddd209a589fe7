// What a matrix product may apply to its result.

#ifndef GRAPHLEASE_SRC_TENSOR_ACTIVATION_H_
#define GRAPHLEASE_SRC_TENSOR_ACTIVATION_H_

#include <cstdint>

namespace graphlease::kernels {

enum class Activation : uint8_t { kNone, kRelu, kGeluTanh, kGelu };

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_TENSOR_ACTIVATION_H_
