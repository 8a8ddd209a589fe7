// Adjacent floats of a type that is known at compile time, moved with one
// access. As in access.cuh, a load gives bits, and their meaning comes later.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_LANES_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_LANES_CUH_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "src/kernels/device/access.cuh"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// Their address is a multiple of their joint size, which is at most a chunk.
template <DataType kType, int kCount>
class Lanes {
 public:
  static constexpr int kBytes = kCount * SizeOf(kType);

  __device__ static Lanes Load(const std::byte* address) {
    Lanes lanes;
    if constexpr (kBytes == 16) {
      lanes.bits_ = At<uint4>(address);
    } else if constexpr (kBytes == 8) {
      const uint2 pair = At<uint2>(address);
      lanes.bits_ = {pair.x, pair.y};
    } else {
      static_assert(kCount == 1);
      lanes.bits_ = {LoadFloatBits(address, kType)};
    }
    return lanes;
  }

  __device__ static void Store(std::byte* address,
                               const float (&values)[kCount]) {
    if constexpr (kCount == 1) {
      StoreFloat(address, kType, values[0]);
    } else if constexpr (kCount == 4) {
      StoreQuad(address, kType, {values[0], values[1], values[2], values[3]});
    } else {
      At<uint4>(address) = {PackPair(values[0], values[1], kType),
                            PackPair(values[2], values[3], kType),
                            PackPair(values[4], values[5], kType),
                            PackPair(values[6], values[7], kType)};
    }
  }

  __device__ float operator[](int i) const {
    const uint32_t words[] = {bits_.x, bits_.y, bits_.z, bits_.w};
    return kType == DataType::kFloat32
               ? __uint_as_float(words[i % 4])
               : FloatFromBits(words[i / 2] >> i % 2 * 16, kType);
  }

 private:
  uint4 bits_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_LANES_CUH_
