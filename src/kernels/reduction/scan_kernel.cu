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

// Makes the common types constants, so that no branch parts a thread's loads.
template <typename Accumulator, typename Function>
__device__ void ForType(DataType type, Function function) {
  if constexpr (std::is_integral_v<Accumulator>) {
    if (type == DataType::kInt64) return function(DataType::kInt64);
    if (type == DataType::kInt32) return function(DataType::kInt32);
  } else if constexpr (std::is_same_v<Accumulator, float>) {
    if (type == DataType::kFloat32) return function(DataType::kFloat32);
    if (type == DataType::kFloat16) return function(DataType::kFloat16);
  }
  function(type);
}

// A row's threads scan one stretch of it at a time, and carry the total on.
// Each warp has kTurns times its lanes of adjacent elements.
template <typename Accumulator, int kTurns>
__global__ void __launch_bounds__(kTurns == 1 ? kMaxBlockThreads
                                              : kLongScanThreads)
    ScanRows(const std::byte* input, const std::byte* carries,
             std::byte* output, const __grid_constant__ ScanParams params) {
  __shared__ Accumulator warp_totals[kMaxBlockThreads / kWarpSize];
  const int64_t row = RowIndex();
  int64_t offsets[ScanParams::kOperands];
  Locate(params.rows, row, offsets);
  AwaitPredecessor();
  input += offsets[ScanParams::kInput];

  const auto combine = [&](Accumulator a, Accumulator b) {
    return params.multiplies ? a * b : a + b;
  };
  const Accumulator identity = params.multiplies ? 1 : 0;
  const unsigned lanes = min(blockDim.x, unsigned{kWarpSize});
  const unsigned lane = threadIdx.x % kWarpSize;
  const unsigned own_warp = threadIdx.x / kWarpSize;
  const int64_t part = row * gridDim.y + blockIdx.y;
  const int64_t begin = blockIdx.y * params.span;
  const int64_t end = min(begin + params.span, params.length);
  const int64_t own_end = row < params.row_count ? end : 0;
  Accumulator carry =
      params.has_carries ? (&At<Accumulator>(carries))[part] : identity;
  for (int64_t stretch = begin; stretch < end; stretch += kTurns * blockDim.x) {
    const int64_t first = stretch + own_warp * kTurns * kWarpSize + lane;
    Accumulator values[kTurns];
    ForType<Accumulator>(params.type, [&](DataType type) {
#pragma unroll
      for (int i = 0; i < kTurns; ++i) {
        const int64_t position = first + i * lanes;
        const int64_t source = params.exclusive ? position - 1 : position;
        values[i] =
            position < own_end && source >= 0
                ? Load<Accumulator>(input + source * params.input_stride, type)
                : identity;
      }
    });
    for (unsigned distance = 1; distance < lanes; distance *= 2) {
#pragma unroll
      for (Accumulator& value : values) {
        const Accumulator earlier =
            __shfl_up_sync(kAllLanes, value, distance, lanes);
        if (lane >= distance) value = combine(earlier, value);
      }
    }
    Accumulator total = __shfl_sync(kAllLanes, values[0], lanes - 1, lanes);
#pragma unroll
    for (int i = 1; i < kTurns; ++i) {
      values[i] = combine(total, values[i]);
      total = __shfl_sync(kAllLanes, values[i], lanes - 1, lanes);
    }
    Accumulator before = carry;
    if (blockDim.x <= kWarpSize) {
      carry = combine(carry, total);
    } else {
      if (lane == 0) warp_totals[own_warp] = total;
      __syncthreads();
      for (unsigned warp = 0; warp < blockDim.x / kWarpSize; ++warp) {
        if (warp == own_warp) before = carry;
        carry = combine(carry, warp_totals[warp]);
      }
      __syncthreads();
    }
    if (params.only_totals) continue;
    ForType<Accumulator>(params.type, [&](DataType type) {
#pragma unroll
      for (int i = 0; i < kTurns; ++i) {
        const int64_t position = first + i * lanes;
        if (position >= own_end) break;
        Store(output + offsets[ScanParams::kOutput] +
                  position * params.output_stride,
              type, combine(before, values[i]));
      }
    });
  }
  if (params.only_totals && threadIdx.x == 0)
    (&At<Accumulator>(output))[part] = carry;
}

template <int kTurns>
ScanKernel KernelOf(DataType type) {
  if (type == DataType::kFloat64) return ScanRows<double, kTurns>;
  return IsFloat(type) ? ScanRows<float, kTurns> : ScanRows<uint64_t, kTurns>;
}

}  // namespace

ScanKernel ScanKernelFor(DataType type) { return KernelOf<1>(type); }

ScanKernel LongScanKernelFor(DataType type) {
  return KernelOf<kLongScanTurns>(type);
}

}  // namespace graphlease::kernels
