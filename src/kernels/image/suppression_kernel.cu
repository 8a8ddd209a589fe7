#include "src/kernels/image/suppression_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

struct Box {
  float low[2];
  float high[2];
  float area;
};

// Products are not contracted, so that an overlap at the threshold falls on the
// same side as on the CPU.
__device__ Box BoxAt(const float* numbers, bool centered) {
  Box box;
#pragma unroll
  for (int axis = 0; axis < 2; ++axis) {
    const float a = numbers[axis];
    const float b = numbers[2 + axis];
    box.low[axis] = centered ? a - b / 2 : fminf(a, b);
    box.high[axis] = centered ? a + b / 2 : fmaxf(a, b);
  }
  box.area = __fmul_rn(box.high[0] - box.low[0], box.high[1] - box.low[1]);
  return box;
}

__device__ bool Overlap(const Box& a, const Box& b, float most) {
  const auto side = [&](int axis) {
    return fminf(a.high[axis], b.high[axis]) - fmaxf(a.low[axis], b.low[axis]);
  };
  const float shared = __fmul_rn(side(0), side(1));
  return side(0) > 0 && side(1) > 0 &&
         shared / (a.area + b.area - shared) > most;
}

// Orders as the score does, and is zero for NaN alone.
__device__ uint32_t RankOf(float score) {
  if (score != score) return 0;
  const uint32_t bits = score == 0 ? 0 : __float_as_uint(score);
  return bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

// The whole block calls it.
__device__ uint64_t LargestInBlock(uint64_t value) {
  __shared__ uint64_t of_warps[kSuppressionThreads / kWarpSize];
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
    value = max(value, __shfl_xor_sync(kAllLanes, value, distance));
  __syncthreads();
  if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  for (const uint64_t other : of_warps) value = max(value, other);
  return value;
}

__global__ void __launch_bounds__(kSuppressionThreads)
    Suppress(const std::byte* boxes, const std::byte* scores,
             const std::byte* overlap, const std::byte* threshold,
             std::byte* output,
             const __grid_constant__ SuppressionParams params) {
  const int64_t first = blockIdx.x * params.boxes;
  const float* const numbers = &At<float>(boxes + params.boxes_start) +
                               blockIdx.x / params.classes * params.boxes * 4;
  uint32_t* const ranks = params.ranks + first;
  int64_t* const kept =
      &At<int64_t>(output + params.output_start) + blockIdx.x * params.most;
  AwaitPredecessor();
  const float most_overlap = At<float>(overlap + params.overlap_start);

  // Of equal scores, the earlier box has the larger ticket.
  uint64_t best = 0;
  const auto consider = [&best](uint32_t rank, int64_t box) {
    if (rank != 0)
      best = max(best, uint64_t{rank} << 32 | ~static_cast<uint32_t>(box));
  };
  for (int64_t i = threadIdx.x; i < params.boxes; i += blockDim.x) {
    const float score =
        At<float>(scores + params.scores_start + (first + i) * sizeof(float));
    const bool counts = !params.has_threshold ||
                        score > At<float>(threshold + params.threshold_start);
    consider(ranks[i] = counts ? RankOf(score) : 0, i);
  }
  int64_t count = 0;
  for (; count < params.most; ++count) {
    const uint64_t ticket = LargestInBlock(best);
    if (ticket == 0) break;
    const int64_t winner = ~static_cast<uint32_t>(ticket);
    if (threadIdx.x == 0) kept[count] = winner;
    const Box box = BoxAt(numbers + 4 * winner, params.centered);
    best = 0;
    for (int64_t i = threadIdx.x; i < params.boxes; i += blockDim.x) {
      uint32_t rank = ranks[i];
      if (rank != 0 &&
          (i == winner ||
           Overlap(box, BoxAt(numbers + 4 * i, params.centered), most_overlap)))
        ranks[i] = rank = 0;
      consider(rank, i);
    }
  }
  for (count += threadIdx.x; count < params.most; count += blockDim.x)
    kept[count] = -1;
}

}  // namespace

SuppressionKernel GetSuppressionKernel() { return Suppress; }

}  // namespace graphlease::kernels
