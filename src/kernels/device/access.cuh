// Loads and stores of elements whose type is known only at run time.
//
// A load comes in two halves, bits and then their meaning, so that a kernel can
// have all its loads in flight before it waits for the first.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_ACCESS_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_ACCESS_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>

#include "src/tensor/data_type.h"

namespace graphlease::kernels {

template <typename T>
__device__ const T& At(const std::byte* address) {
  return *reinterpret_cast<const T*>(address);
}

template <typename T>
__device__ T& At(std::byte* address) {
  return *reinterpret_cast<T*>(address);
}

// "Float" below means fp32, fp16 or bf16.

__device__ inline uint32_t LoadFloatBits(const std::byte* address,
                                         DataType type) {
  return type == DataType::kFloat32 ? At<uint32_t>(address)
                                    : At<uint16_t>(address);
}

// A 16-bit value is in the low half, and the high half is ignored.
__device__ inline float FloatFromBits(uint32_t bits, DataType type) {
  if (type == DataType::kFloat16) return __half2float(__ushort_as_half(bits));
  return __uint_as_float(type == DataType::kFloat32 ? bits : bits << 16);
}

// For fp16 and bf16.
__device__ inline uint32_t PackPair(float low, float high, DataType type) {
  uint32_t bits;
  if (type == DataType::kFloat16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  }
  return bits;
}

__device__ inline float RoundTo(float value, DataType type) {
  return type == DataType::kFloat32
             ? value
             : FloatFromBits(PackPair(value, 0, type), type);
}

__device__ inline float LoadFloat(const std::byte* address, DataType type) {
  return FloatFromBits(LoadFloatBits(address, type), type);
}

__device__ inline void StoreFloat(std::byte* address, DataType type,
                                  float value) {
  if (type == DataType::kFloat32) {
    At<float>(address) = value;
  } else {
    At<uint16_t>(address) = PackPair(value, 0, type);
  }
}

template <typename T, int kCount>
struct alignas(sizeof(T) * kCount) Packed {
  __device__ T& operator[](int i) { return values[i]; }
  __device__ const T& operator[](int i) const { return values[i]; }

  T values[kCount];
};

// Four floats that lie side by side, aligned to their joint size.
using Quad = Packed<float, 4>;

// Unless it is `wanted`, this reads nothing and gives zeros.
__device__ inline uint4 LoadQuadBits(const std::byte* address, DataType type,
                                     bool wanted) {
  // Predicated by hand: after a branch, the compiler moves the loaded registers
  // and so waits for them.
  const uint32_t bytes = !wanted ? 0 : type == DataType::kFloat32 ? 16 : 8;
  uint4 bits = {};
  asm volatile(
      "{ .reg .pred any, wide;\n"
      "  setp.ne.u32 any, %5, 0;\n"
      "  setp.eq.u32 wide, %5, 16;\n"
      "  @any ld.global.v2.u32 {%0, %1}, [%4];\n"
      "  @wide ld.global.v2.u32 {%2, %3}, [%4 + 8]; }"
      : "+r"(bits.x), "+r"(bits.y), "+r"(bits.z), "+r"(bits.w)
      : "l"(__cvta_generic_to_global(address)), "r"(bytes)
      : "memory");
  return bits;
}

__device__ inline Quad QuadFromBits(uint4 bits, DataType type) {
  if (type == DataType::kFloat32) {
    return {__uint_as_float(bits.x), __uint_as_float(bits.y),
            __uint_as_float(bits.z), __uint_as_float(bits.w)};
  }
  return {FloatFromBits(bits.x, type), FloatFromBits(bits.x >> 16, type),
          FloatFromBits(bits.y, type), FloatFromBits(bits.y >> 16, type)};
}

__device__ inline void StoreQuad(std::byte* address, DataType type,
                                 const Quad& quad) {
  if (type == DataType::kFloat32) {
    At<Quad>(address) = quad;
  } else {
    At<uint2>(address) = {PackPair(quad[0], quad[1], type),
                          PackPair(quad[2], quad[3], type)};
  }
}

// For bool and the integers. A uint64 keeps its bits.
__device__ inline int64_t LoadInteger(const std::byte* address, DataType type) {
  switch (type) {
    case DataType::kBool:
      return At<uint8_t>(address) != 0;
    case DataType::kInt8:
      return At<int8_t>(address);
    case DataType::kUInt8:
      return At<uint8_t>(address);
    case DataType::kInt16:
      return At<int16_t>(address);
    case DataType::kUInt16:
      return At<uint16_t>(address);
    case DataType::kInt32:
      return At<int32_t>(address);
    case DataType::kUInt32:
      return At<uint32_t>(address);
    default:
      return At<int64_t>(address);
  }
}

__device__ inline void StoreInteger(std::byte* address, DataType type,
                                    int64_t value) {
  switch (type) {
    case DataType::kBool:
      At<uint8_t>(address) = value != 0;
      break;
    case DataType::kInt8:
    case DataType::kUInt8:
      At<uint8_t>(address) = value;
      break;
    case DataType::kInt16:
    case DataType::kUInt16:
      At<uint16_t>(address) = value;
      break;
    case DataType::kInt32:
    case DataType::kUInt32:
      At<uint32_t>(address) = value;
      break;
    default:
      At<int64_t>(address) = value;
  }
}

// An int32 or int64 index into `extent` entries, counted from the end if it is
// negative. If it is out of range, this flags `error` and returns -1.
__device__ inline int64_t LoadIndex(const std::byte* address, DataType type,
                                    int64_t extent, int32_t* error) {
  int64_t index =
      type == DataType::kInt32 ? At<int32_t>(address) : At<int64_t>(address);
  if (index < 0) index += extent;
  if (index >= 0 && index < extent) return index;
  if (error != nullptr) *error = 1;
  return -1;
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_ACCESS_CUH_
