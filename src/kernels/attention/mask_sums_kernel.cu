#include "src/kernels/attention/mask_sums_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

// `T` is unsigned, so that a sum wraps around.
template <typename T>
__global__ void __launch_bounds__(kMaskSumThreads)
    SumMaskRows(const std::byte* mask, int64_t width, std::byte* sums) {
  __shared__ T warp_sums[kMaskSumThreads / kWarpSize];
  const T* const row = reinterpret_cast<const T*>(mask) + blockIdx.x * width;
  AwaitPredecessor();
  T sum = 0;
#pragma unroll 8
  for (int64_t i = threadIdx.x; i < width; i += kMaskSumThreads) sum += row[i];
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
    sum += __shfl_xor_sync(kAllLanes, sum, distance);
  if (threadIdx.x % kWarpSize == 0) warp_sums[threadIdx.x / kWarpSize] = sum;
  __syncthreads();
  if (threadIdx.x > 0) return;
  sum = 0;
  for (const T part : warp_sums) sum += part;
  reinterpret_cast<T*>(sums)[blockIdx.x] = sum;
}

}  // namespace

MaskSumKernel MaskSumKernelFor(DataType type) {
  return type == DataType::kInt32 ? SumMaskRows<uint32_t>
                                  : SumMaskRows<uint64_t>;
}

}  // namespace graphlease::kernels
