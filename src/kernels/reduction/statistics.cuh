// Summaries of values that can be merged in any grouping.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_STATISTICS_CUH_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_STATISTICS_CUH_

#include <cmath>

#include "src/kernels/device/indexer.h"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {

// Chan's update, which loses nothing to a large mean.
struct Moments {
  __device__ static Moments Empty() { return {0, 0, 0}; }

  __device__ Moments MergedWith(const Moments& other) const {
    const float total = count + other.count;
    const float share = other.count > 0 ? other.count / total : 0;
    const float difference = other.mean - mean;
    return {
        total, mean + difference * share,
        squares + other.squares + difference * share * (difference * count)};
  }

  __device__ Moments OfLane(int distance) const {
    return {__shfl_down_sync(kAllLanes, count, distance),
            __shfl_down_sync(kAllLanes, mean, distance),
            __shfl_down_sync(kAllLanes, squares, distance)};
  }

  __device__ float InverseDeviation(float epsilon) const {
    return rsqrtf(squares / count + epsilon);
  }

  float count;
  float mean;
  // Of the differences from the mean.
  float squares;
};

// The sum of exp(x - largest). A NaN shows in the sum.
struct Exponentials {
  __device__ static Exponentials Empty() { return {-INFINITY, 0}; }

  // What to subtract, so that values that are all masked add up to zero.
  __device__ static float BaseOf(float largest) {
    return largest == -INFINITY ? 0 : largest;
  }

  __device__ Exponentials MergedWith(const Exponentials& other) const {
    const float both = fmaxf(largest, other.largest);
    const float base = BaseOf(both);
    return {both, sum * expf(largest - base) +
                      other.sum * expf(other.largest - base)};
  }

  __device__ Exponentials OfLane(int distance) const {
    return {__shfl_down_sync(kAllLanes, largest, distance),
            __shfl_down_sync(kAllLanes, sum, distance)};
  }

  float largest;
  float sum;
};

// Of the first `lanes` lanes or more, for the first. The others must be empty.
template <typename Summary>
__device__ Summary MergeLanes(Summary summary, int lanes) {
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    if (distance < lanes)
      summary = summary.MergedWith(summary.OfLane(distance));
  }
  return summary;
}

// A block of whole warps calls it once, and its first thread gets the result.
template <typename Summary>
__device__ Summary MergeBlock(Summary summary) {
  __shared__ Summary of_warps[kWarpSize];
  summary = MergeLanes(summary, kWarpSize);
  if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = summary;
  __syncthreads();
  if (threadIdx.x >= kWarpSize) return summary;
  const unsigned warps = blockDim.x / kWarpSize;
  return MergeLanes(
      threadIdx.x < warps ? of_warps[threadIdx.x] : Summary::Empty(), warps);
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_STATISTICS_CUH_
