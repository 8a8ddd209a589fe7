// How a kernel reports that the precision option has cost it a value.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_OVERFLOW_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_OVERFLOW_CUH_

#include <cstdint>

namespace graphlease::kernels {

// Raises `flag`, unless that is null, if one of the values is finite and would
// round to infinity as fp16.
template <int kCount>
__device__ void CheckOverflow(const float (&values)[kCount], int32_t* flag) {
  if (flag == nullptr) return;
  // The bits of 65520 and of infinity, shifted to drop the sign.
  constexpr uint32_t kFirst = 0x477ff000U << 1;
  constexpr uint32_t kInfinity = 0x7f800000U << 1;
  uint32_t nearest = UINT32_MAX;
#pragma unroll
  for (const float value : values)
    nearest = min(nearest, (__float_as_uint(value) << 1) - kFirst);
  if (nearest < kInfinity - kFirst) *flag = 1;
}

__device__ inline void CheckOverflow(float value, int32_t* flag) {
  const float values[] = {value};
  CheckOverflow(values, flag);
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_OVERFLOW_CUH_
