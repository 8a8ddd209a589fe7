// The element types of tensors, shared by plans and kernels.

#ifndef GRAPHLEASE_SRC_TENSOR_DATA_TYPE_H_
#define GRAPHLEASE_SRC_TENSOR_DATA_TYPE_H_

#include <cstdint>

namespace graphlease {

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

constexpr int SizeOf(DataType type) {
  constexpr int kSizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
  return kSizes[static_cast<int>(type)];
}

constexpr const char* NameOf(DataType type) {
  constexpr const char* kNames[] = {"bool", "i8",  "u8",  "i16", "u16",
                                    "i32",  "u32", "i64", "u64", "f16",
                                    "bf16", "f32", "f64"};
  return kNames[static_cast<int>(type)];
}

constexpr bool IsFloat(DataType type) { return type >= DataType::kFloat16; }

constexpr bool IsUnsigned(DataType type) {
  return type == DataType::kUInt8 || type == DataType::kUInt16 ||
         type == DataType::kUInt32 || type == DataType::kUInt64;
}

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_DATA_TYPE_H_
