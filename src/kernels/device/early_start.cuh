// For kernels that start while earlier ones still run, and so have nothing left
// to do afterwards but one round of loads and their arithmetic.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_EARLY_START_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_EARLY_START_CUH_

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/indexer.h"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// Has a value worked out where this stands, and kept in a register. With so few
// warps at work, an instruction left until after the wait costs its whole
// latency, and the compiler would put each off until its result is needed.
template <typename T>
__device__ T Early(T value) {
  if constexpr (std::is_pointer_v<T>) {
    asm volatile("" : "+l"(value));
    return value;
  } else if constexpr (std::is_same_v<T, float>) {
    asm volatile("" : "+f"(value));
    return value;
  } else {
    auto word = static_cast<uint32_t>(value);
    asm volatile("" : "+r"(word));
    return static_cast<T>(word);
  }
}

template <typename To, typename From>
__device__ To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// A place in shared memory, worked out early. It is no pointer, because nvcc
// 13.0 may never finish inferring the space of one made from such an address.
class SharedPlace {
 public:
  __device__ explicit SharedPlace(const void* pointer)
      : address_(Early(SharedAddress(pointer))) {}

  __device__ uint32_t address() const { return address_; }

  template <typename T>
  __device__ T Load(int bytes_later = 0) const {
    const uint32_t at = address_ + bytes_later;
    Packed<uint32_t, sizeof(T) / 4> w;
    if constexpr (sizeof(T) == 4) {
      asm volatile("ld.shared.b32 %0, [%1];" : "=r"(w[0]) : "r"(at));
    } else if constexpr (sizeof(T) == 8) {
      asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];"
                   : "=r"(w[0]), "=r"(w[1])
                   : "r"(at));
    } else {
      static_assert(sizeof(T) == 16);
      asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                   : "r"(at));
    }
    return BitCast<T>(w);
  }

  template <typename T>
  __device__ void Store(T value, int bytes_later = 0) const {
    const uint32_t at = address_ + bytes_later;
    if constexpr (sizeof(T) == 2) {
      asm volatile("st.shared.b16 [%0], %1;" ::"r"(at), "h"(value));
    } else {
      const auto w = BitCast<Packed<uint32_t, sizeof(T) / 4>>(value);
      if constexpr (sizeof(T) == 4) {
        asm volatile("st.shared.b32 [%0], %1;" ::"r"(at), "r"(w[0]));
      } else if constexpr (sizeof(T) == 8) {
        asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(at), "r"(w[0]),
                     "r"(w[1]));
      } else {
        static_assert(sizeof(T) == 16);
        asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(at),
                     "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]));
      }
    }
  }

 private:
  uint32_t address_;
};

// An element of any floating type in global memory, or none, made ready early.
// Its accesses have no branches, so that many can be in flight.
class FloatPlace {
 public:
  __device__ FloatPlace(const std::byte* address, DataType type, bool exists)
      : address_(Early(address)),
        type_(Early(exists ? static_cast<uint32_t>(type) : kAbsent)) {}

  __device__ bool exists() const { return type_ != kAbsent; }

  // Zero if there is none.
  __device__ uint32_t LoadBits(int64_t bytes_later = 0) const {
    uint32_t bits = 0;
    asm volatile(
        "{ .reg .pred narrow, wide;\n"
        "  setp.lt.u32 narrow, %2, %3;\n"
        "  setp.eq.u32 wide, %2, %3;\n"
        "  @narrow ld.global.u16 %0, [%1];\n"
        "  @wide ld.global.u32 %0, [%1]; }"
        : "+r"(bits)
        : "l"(address_ + bytes_later), "r"(type_), "n"(kWide)
        : "memory");
    return bits;
  }

  __device__ float FromBits(uint32_t bits) const {
    const float half = __half2float(__ushort_as_half(bits));
    const float other = __uint_as_float(type_ == kWide ? bits : bits << 16);
    return type_ == kHalf ? half : other;
  }

  __device__ void Store(float value, int elements_later = 0) const {
    const uint32_t half = PackPair(value, 0, DataType::kFloat16);
    const uint32_t brain = PackPair(value, 0, DataType::kBFloat16);
    asm volatile(
        "{ .reg .pred narrow, wide;\n"
        "  setp.lt.u32 narrow, %4, %5;\n"
        "  setp.eq.u32 wide, %4, %5;\n"
        "  @narrow st.global.u16 [%0], %1;\n"
        "  @wide st.global.f32 [%2], %3; }" ::"l"(address_ +
                                                  2 * elements_later),
        "r"(type_ == kHalf ? half : brain), "l"(address_ + 4 * elements_later),
        "f"(value), "r"(type_), "n"(kWide)
        : "memory");
  }

 private:
  static constexpr auto kHalf = static_cast<uint32_t>(DataType::kFloat16);
  static constexpr auto kWide = static_cast<uint32_t>(DataType::kFloat32);
  static constexpr uint32_t kAbsent = kWide + 1;
  static_assert(DataType::kFloat16 < DataType::kFloat32 &&
                DataType::kBFloat16 < DataType::kFloat32);

  const std::byte* address_;
  uint32_t type_;
};

__device__ inline int WarpNumber() { return threadIdx.x / kWarpSize; }

__device__ inline int FloatBytes(DataType type) {
  return type == DataType::kFloat32 ? 4 : 2;
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_EARLY_START_CUH_
