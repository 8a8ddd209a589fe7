// The element types of tensors.

#ifndef GRAPHLEASE_SRC_OPS_DATA_TYPE_H_
#define GRAPHLEASE_SRC_OPS_DATA_TYPE_H_

#include <cstdint>

namespace graphlease::kernels {

enum class DataType : uint8_t {
  kBool,
  kInt8,
  kUInt8,
  kInt16,
  kUInt16,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_OPS_DATA_TYPE_H_
