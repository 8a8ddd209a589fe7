// Where a thread works, when it may start, and how it combines with others.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_THREAD_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_THREAD_CUH_

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>

#include "src/kernels/device/indexer.h"

namespace graphlease::kernels {

inline constexpr unsigned kAllLanes = 0xffffffffU;

// The two halves of AwaitPredecessor(). Between them a kernel may touch only
// what no earlier kernel still uses: any number of those may be running.
__device__ inline void ReleaseSuccessor() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

__device__ inline void AwaitEarlierWork() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

// Lets the next kernel start, and waits until all earlier work has finished.
// Every thread calls it before it touches global memory or returns: the next
// kernel waits only for this one, and so relies on this one's wait.
__device__ inline void AwaitPredecessor() {
  ReleaseSuccessor();
  AwaitEarlierWork();
}

// The same, with the next kernel held back until the wait is over. Sooner, its
// blocks would crowd onto the few multiprocessors that have room. Only a
// constant may be read before it.
__device__ inline void AwaitPredecessorFirst() {
  AwaitEarlierWork();
  ReleaseSuccessor();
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
  static constexpr float kIdentity = 0;

  __device__ float operator()(float a, float b) const { return a + b; }
};

// Skips NaN, which a softmax then meets again in its sum.
struct MaxOf {
  static constexpr float kIdentity = -INFINITY;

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
  if (blockDim.x <= kWarpSize) return CombineLanes(value, blockDim.x, combine);
  const unsigned lane = threadIdx.x % kWarpSize;
  const unsigned warps = blockDim.x / kWarpSize;
  value = CombineLanes(value, kWarpSize, combine);
  if (lane == 0) shared[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  // A few loads at once are quicker than a second round of shuffles.
  constexpr int kFewWarps = 8;
  if (warps > kFewWarps) {
    return CombineLanes(lane < warps ? shared[lane] : Combine::kIdentity,
                        kWarpSize, combine);
  }
  value = shared[0];
#pragma unroll
  for (int warp = 1; warp < kFewWarps; ++warp) {
    value = combine(value, warp < warps ? shared[warp] : Combine::kIdentity);
  }
  return value;
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_THREAD_CUH_
