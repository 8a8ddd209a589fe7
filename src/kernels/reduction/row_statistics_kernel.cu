#include "src/kernels/reduction/row_statistics_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/lanes.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/reduction/statistics.cuh"

namespace graphlease::kernels {
namespace {

constexpr int kThreads = RowStatisticsParams::kThreads;
// Of a thread, loaded at once.
constexpr int kValues = 16;
using Values = float[kValues];

// Both take the first `count` values, at least one.
__device__ void Add(const Values& values, int count, Statistic statistic,
                    Moments& moments) {
  Moments own = {static_cast<float>(count), 0, 0};
  if (statistic == Statistic::kLayerNorm) {
    float sum = 0;
#pragma unroll
    for (int i = 1; i < kValues; ++i)
      sum += i < count ? values[i] - values[0] : 0;
    own.mean = values[0] + __fdividef(sum, own.count);
  }
#pragma unroll
  for (int i = 0; i < kValues; ++i) {
    const float difference = i < count ? values[i] - own.mean : 0;
    own.squares += difference * difference;
  }
  moments = moments.MergedWith(own);
}

__device__ void Add(const Values& values, int count, Statistic /*statistic*/,
                    Exponentials& exponentials) {
  float largest = exponentials.largest;
#pragma unroll
  for (int i = 0; i < kValues; ++i)
    largest = i < count ? fmaxf(largest, values[i]) : largest;
  const float base = Exponentials::BaseOf(largest);
  float sum = exponentials.sum * expf(exponentials.largest - base);
#pragma unroll
  for (int i = 0; i < kValues; ++i)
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

template <typename Summary, DataType kType, int kLanes>
__global__ void __launch_bounds__(kThreads)
    SummarizeParts(const std::byte* input, std::byte* to,
                   const __grid_constant__ RowStatisticsParams params) {
  static_assert(sizeof(Summary) <=
                RowStatisticsParams::kSummaryFloats * sizeof(float));
  int64_t offsets[1];
  Locate(params.rows, blockIdx.x, offsets);
  const int64_t begin = blockIdx.y * params.span;
  const int64_t step = kThreads * kLanes * params.stride;
  input += offsets[0] + (begin + threadIdx.x * kLanes) * params.stride;
  AwaitPredecessor();

  constexpr int kLoads = kValues / kLanes;
  Summary summary = Summary::Empty();
  // In vectors, from this thread's next.
  int64_t left = min(params.span, params.length - begin) / kLanes - threadIdx.x;
  const auto add = [&](int loads) {
    Lanes<kType, kLanes> vectors[kLoads] = {};
#pragma unroll
    for (int i = 0; i < kLoads; ++i, input += step) {
      if (i < loads) vectors[i] = Lanes<kType, kLanes>::Load(input);
    }
    Values values;
#pragma unroll
    for (int i = 0; i < kValues; ++i)
      values[i] = vectors[i / kLanes][i % kLanes];
    Add(values, loads * kLanes, params.statistic, summary);
  };
#pragma unroll 1
  for (; left > (kLoads - 1) * kThreads; left -= kLoads * kThreads) add(kLoads);
  if (left > 0) add(static_cast<int>(left + kThreads - 1) / kThreads);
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

template <typename Summary, DataType kType>
RowStatisticsKernels KernelsOf(bool in_chunks) {
  return {in_chunks
              ? SummarizeParts<Summary, kType, kChunkBytes / SizeOf(kType)>
              : SummarizeParts<Summary, kType, 1>,
          MergeParts<Summary>};
}

template <typename Summary>
RowStatisticsKernels KernelsOf(DataType type, bool in_chunks) {
  if (type == DataType::kFloat16)
    return KernelsOf<Summary, DataType::kFloat16>(in_chunks);
  if (type == DataType::kBFloat16)
    return KernelsOf<Summary, DataType::kBFloat16>(in_chunks);
  return KernelsOf<Summary, DataType::kFloat32>(in_chunks);
}

}  // namespace

RowStatisticsKernels RowStatisticsKernelsFor(Statistic statistic, DataType type,
                                             bool in_chunks) {
  return statistic == Statistic::kSoftmax
             ? KernelsOf<Exponentials>(type, in_chunks)
             : KernelsOf<Moments>(type, in_chunks);
}

}  // namespace graphlease::kernels
