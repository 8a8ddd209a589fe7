#include "src/kernels/reduction/row_statistics_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/reduction/statistics.cuh"

namespace graphlease::kernels {
namespace {

constexpr int kThreads = RowStatisticsParams::kThreads;
constexpr int kLoadsInFlight = 8;
using Values = float[kLoadsInFlight];

// Both take the first `count` values, at least one.
__device__ void Add(const Values& values, int count, Statistic statistic,
                    Moments& moments) {
  Moments own = {static_cast<float>(count), 0, 0};
  if (statistic == Statistic::kLayerNorm) {
    float sum = 0;
#pragma unroll
    for (int i = 1; i < kLoadsInFlight; ++i)
      sum += i < count ? values[i] - values[0] : 0;
    own.mean = values[0] + __fdividef(sum, own.count);
  }
#pragma unroll
  for (int i = 0; i < kLoadsInFlight; ++i) {
    const float difference = i < count ? values[i] - own.mean : 0;
    own.squares += difference * difference;
  }
  moments = moments.MergedWith(own);
}

__device__ void Add(const Values& values, int count, Statistic /*statistic*/,
                    Exponentials& exponentials) {
  float largest = exponentials.largest;
#pragma unroll
  for (int i = 0; i < kLoadsInFlight; ++i)
    largest = i < count ? fmaxf(largest, values[i]) : largest;
  const float base = Exponentials::BaseOf(largest);
  float sum = exponentials.sum * expf(exponentials.largest - base);
#pragma unroll
  for (int i = 0; i < kLoadsInFlight; ++i)
    sum += i < count ? expf(values[i] - base) : 0;
  exponentials = {largest, sum};
}

__device__ float2 ResultOf(const Moments& moments, float epsilon) {
  return {moments.mean, moments.InverseDeviation(epsilon)};
}

__device__ float2 ResultOf(const Exponentials& exponentials,
                           float /*epsilon*/) {
  return {exponentials.largest, 1 / exponentials.sum};
}

template <typename Summary>
__global__ void __launch_bounds__(kThreads)
    SummarizeParts(const std::byte* input, std::byte* to,
                   const __grid_constant__ RowStatisticsParams params) {
  static_assert(sizeof(Summary) <=
                RowStatisticsParams::kSummaryFloats * sizeof(float));
  int64_t offsets[1];
  Locate(params.rows, blockIdx.x, offsets);
  const int64_t begin = blockIdx.y * params.span;
  const int64_t step = kThreads * params.stride;
  input += offsets[0] + (begin + threadIdx.x) * params.stride;
  AwaitPredecessor();

  Summary summary = Summary::Empty();
#pragma unroll 1
  for (int64_t left = min(params.span, params.length - begin) - threadIdx.x;
       left > 0;
       left -= kLoadsInFlight * kThreads, input += kLoadsInFlight * step) {
    const int count = static_cast<int>(
        min((left + kThreads - 1) / kThreads, int64_t{kLoadsInFlight}));
    Values values;
    const auto load = [&](DataType type) {
      uint32_t bits[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i)
        bits[i] = i < count ? LoadFloatBits(input + i * step, type) : 0;
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i)
        values[i] = FloatFromBits(bits[i], type);
    };
    if (params.type == DataType::kFloat32) {
      load(DataType::kFloat32);
    } else if (params.type == DataType::kFloat16) {
      load(DataType::kFloat16);
    } else {
      load(DataType::kBFloat16);
    }
    Add(values, count, params.statistic, summary);
  }
  summary = MergeBlock(summary);
  if (threadIdx.x != 0) return;
  if (params.parts == 1) {
    (&At<float2>(to))[blockIdx.x] = ResultOf(summary, params.epsilon);
  } else {
    (&At<Summary>(to))[blockIdx.x * params.parts + blockIdx.y] = summary;
  }
}

template <typename Summary>
__global__ void __launch_bounds__(kThreads)
    MergeParts(const std::byte* summaries, std::byte* results,
               const __grid_constant__ RowStatisticsParams params) {
  AwaitPredecessor();
  const Summary* const row =
      &At<Summary>(summaries) + blockIdx.x * params.parts;
  Summary summary = Summary::Empty();
  for (int part = threadIdx.x; part < params.parts; part += blockDim.x)
    summary = summary.MergedWith(row[part]);
  summary = MergeBlock(summary);
  if (threadIdx.x == 0)
    (&At<float2>(results))[blockIdx.x] = ResultOf(summary, params.epsilon);
}

}  // namespace

RowStatisticsKernels RowStatisticsKernelsFor(Statistic statistic) {
  if (statistic == Statistic::kSoftmax)
    return {SummarizeParts<Exponentials>, MergeParts<Exponentials>};
  return {SummarizeParts<Moments>, MergeParts<Moments>};
}

}  // namespace graphlease::kernels
