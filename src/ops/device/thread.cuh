// Where a thread works, when it may start, and how it combines with others.

#ifndef GRAPHLEASE_SRC_OPS_DEVICE_THREAD_CUH_
#define GRAPHLEASE_SRC_OPS_DEVICE_THREAD_CUH_

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>

#include "src/ops/device/indexer.h"

namespace graphlease::kernels {

inline constexpr unsigned kAllLanes = 0xffffffffU;

// Lets the next kernel start, and waits until all earlier work has finished.
// Every thread calls it before it touches global memory or returns: the next
// kernel waits only for this one, and so relies on this one's wait.
__device__ inline void AwaitPredecessor() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
}

__device__ inline int64_t GlobalThreadIndex() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

// Divides `value` in place and returns the remainder. Neither is negative.
__device__ inline int64_t TakeRemainder(int64_t& value, int64_t divisor) {
  const int64_t dividend = value;
  // A 64-bit division is a long subroutine.
  value = ((dividend | divisor) >> 32) == 0
              ? static_cast<uint32_t>(dividend) / static_cast<uint32_t>(divisor)
              : dividend / divisor;
  return dividend - value * divisor;
}

template <int kOperands>
__device__ void Locate(const Indexer<kOperands>& indexer, int64_t position,
                       int64_t (&offsets)[kOperands]) {
#pragma unroll
  for (int i = 0; i < kOperands; ++i) offsets[i] = indexer.starts[i];
#pragma unroll 1
  for (int axis = 0; axis < indexer.rank; ++axis) {
    const int64_t index =
        axis + 1 == indexer.rank
            ? position
            : TakeRemainder(position, indexer.axes[axis].extent);
#pragma unroll
    for (int i = 0; i < kOperands; ++i) {
      offsets[i] += index * indexer.axes[axis].strides[i];
    }
  }
}

struct SumOf {
  __device__ float operator()(float a, float b) const { return a + b; }
};

// Skips NaN, which a softmax then meets again in its sum.
struct MaxOf {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Among each `lanes` adjacent lanes, a power of two. The whole warp calls it.
template <typename Combine>
__device__ float CombineLanes(float value, int lanes, Combine combine) {
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    if (distance < lanes) {
      value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
    }
  }
  return value;
}

// The two below serve kernels that are launched with RowShape().

__device__ inline int64_t RowIndex() {
  return int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
}

// Among the threads of a row. The whole block calls it, each time with other
// shared memory.
template <typename Combine>
__device__ float CombineRow(float value, float (&shared)[kWarpSize],
                            Combine combine) {
  value = CombineLanes(value, blockDim.x, combine);
  if (blockDim.x <= kWarpSize) return value;
  if (threadIdx.x % kWarpSize == 0) shared[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  value = shared[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarpSize; ++warp) {
    value = combine(value, shared[warp]);
  }
  return value;
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_OPS_DEVICE_THREAD_CUH_
