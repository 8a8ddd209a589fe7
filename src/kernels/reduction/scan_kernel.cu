#include "src/kernels/reduction/scan_kernel.h"

#include <type_traits>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

template <typename Accumulator>
__device__ Accumulator Load(const std::byte* address, DataType type) {
  if constexpr (std::is_integral_v<Accumulator>) {
    return LoadInteger(address, type);
  } else if constexpr (std::is_same_v<Accumulator, float>) {
    return LoadFloat(address, type);
  } else {
    return At<double>(address);
  }
}

template <typename Accumulator>
__device__ void Store(std::byte* address, DataType type, Accumulator value) {
  if constexpr (std::is_integral_v<Accumulator>) {
    StoreInteger(address, type, value);
  } else if constexpr (std::is_same_v<Accumulator, float>) {
    StoreFloat(address, type, value);
  } else {
    At<double>(address) = value;
  }
}

// A row's threads scan one stretch of it at a time, and carry the total on.
template <typename Accumulator>
__global__ void __launch_bounds__(kMaxBlockThreads)
    ScanRows(const std::byte* input, std::byte* output,
             const __grid_constant__ ScanParams params) {
  __shared__ Accumulator warp_totals[kMaxBlockThreads / kWarpSize];
  const int64_t row = RowIndex();
  int64_t offsets[ScanParams::kOperands];
  Locate(params.rows, row, offsets);
  AwaitPredecessor();
  input += offsets[ScanParams::kInput];
  output += offsets[ScanParams::kOutput];

  const auto combine = [&](Accumulator a, Accumulator b) {
    return params.multiplies ? a * b : a + b;
  };
  const Accumulator identity = params.multiplies ? 1 : 0;
  const unsigned lanes = min(blockDim.x, unsigned{kWarpSize});
  const unsigned lane = threadIdx.x % kWarpSize;
  const unsigned own_warp = threadIdx.x / kWarpSize;
  Accumulator carry = identity;
  for (int64_t first = 0; first < params.length; first += blockDim.x) {
    const int64_t position = first + threadIdx.x;
    const bool active = row < params.row_count && position < params.length;
    const int64_t source = params.exclusive ? position - 1 : position;
    Accumulator value =
        active && source >= 0
            ? Load<Accumulator>(input + source * params.input_stride,
                                params.type)
            : identity;
    for (unsigned distance = 1; distance < lanes; distance *= 2) {
      const Accumulator earlier =
          __shfl_up_sync(kAllLanes, value, distance, lanes);
      if (lane >= distance) value = combine(earlier, value);
    }
    if (blockDim.x <= kWarpSize) {
      value = combine(carry, value);
      carry = __shfl_sync(kAllLanes, value, lanes - 1, lanes);
    } else {
      if (lane == kWarpSize - 1) warp_totals[own_warp] = value;
      __syncthreads();
      for (unsigned warp = 0; warp < blockDim.x / kWarpSize; ++warp) {
        if (warp == own_warp) value = combine(carry, value);
        carry = combine(carry, warp_totals[warp]);
      }
      __syncthreads();
    }
    if (active)
      Store(output + position * params.output_stride, params.type, value);
  }
}

}  // namespace

ScanKernel ScanKernelFor(DataType type) {
  if (type == DataType::kFloat64) return ScanRows<double>;
  return IsFloat(type) ? ScanRows<float> : ScanRows<uint64_t>;
}

}  // namespace graphlease::kernels
