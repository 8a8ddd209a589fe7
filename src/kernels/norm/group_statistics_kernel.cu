#include "src/kernels/norm/group_statistics_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/lanes.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/reduction/statistics.cuh"

namespace graphlease::kernels {
namespace {

constexpr int kThreads = GroupStatisticsParams::kThreads;

__device__ int64_t PixelsOfPart(const GroupStatisticsParams& params,
                                int64_t part) {
  return min(params.span, params.pixels - part * params.span);
}

template <DataType kType, int kLanes>
__global__ void __launch_bounds__(kThreads)
    SummarizeChannels(const std::byte* input, std::byte* summaries,
                      const __grid_constant__ GroupStatisticsParams params) {
  using Vector = Lanes<kType, kLanes>;
  __shared__ float2 of_threads[kLanes][kThreads];
  int64_t image = blockIdx.x;
  const int64_t slab = TakeRemainder(image, params.slabs);
  const int64_t part = TakeRemainder(image, params.parts);
  const int rows = kThreads / params.columns;
  const int row = threadIdx.x / params.columns;
  const int64_t first_channel = slab * params.columns * kLanes;
  const int64_t channel = first_channel + threadIdx.x % params.columns * kLanes;
  const int64_t pixels = PixelsOfPart(params, part);
  input += params.offset + image * params.image_stride +
           part * params.span * params.pixel_stride + channel * SizeOf(kType);
  AwaitPredecessor();

  // Each batch of pixels is centered on its own mean, and then merged.
  constexpr int kLoadsInFlight = 4;
  float means[kLanes] = {};
  float squares[kLanes] = {};
  float seen = 0;
  const int64_t end = row < rows && channel < params.channels ? pixels : 0;
#pragma unroll 1
  for (int64_t first = row; first < end; first += kLoadsInFlight * rows) {
    // A pixel past the end repeats the first, and has no weight.
    Vector vectors[kLoadsInFlight];
    float count = 0;
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const bool inside = first + i * rows < end;
      vectors[i] = Vector::Load(input + (inside ? first + i * rows : first) *
                                            params.pixel_stride);
      count += inside;
    }
    const float inverse = 1 / count;
    const float share = count / (seen + count);
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      const float base = vectors[0][lane];
      float sum = 0;
      float square = 0;
#pragma unroll
      for (int i = 1; i < kLoadsInFlight; ++i) {
        const float difference = vectors[i][lane] - base;
        sum += difference;
        square += difference * difference;
      }
      const float difference = base + sum * inverse - means[lane];
      means[lane] += difference * share;
      squares[lane] += square - sum * inverse * sum +
                       difference * share * (difference * seen);
    }
    seen += count;
  }
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane)
    of_threads[lane][threadIdx.x] = {means[lane], squares[lane]};
  __syncthreads();

  // Now a thread takes one channel, of all rows.
  const int column = threadIdx.x % params.columns;
  const int64_t own = first_channel + column * kLanes + row;
  if (row >= kLanes || own >= params.channels) return;
  int64_t least = pixels;
  const int64_t longer_rows = TakeRemainder(least, rows);
  const auto count_of = [&](int i) {
    return static_cast<float>(least + (i < longer_rows));
  };
  const float2* const of_rows = &of_threads[row][column];
  const float base = of_rows[0].x;
  float mean = 0;
  for (int i = 1; i < rows; ++i)
    mean += count_of(i) * (of_rows[i * params.columns].x - base);
  mean = base + mean / static_cast<float>(pixels);
  float total = 0;
  for (int i = 0; i < rows; ++i) {
    const float2 summary = of_rows[i * params.columns];
    total += summary.y + count_of(i) * (summary.x - mean) * (summary.x - mean);
  }
  (&At<float2>(
      summaries))[(image * params.parts + part) * params.channels + own] = {
      mean, total};
}

// The group of this block.
class Group {
 public:
  using Terms = const std::byte* const[GroupStatistics::kMaxTerms];

  __device__ Group(const GroupStatisticsParams& params, Terms& terms)
      : image(blockIdx.x),
        members(params.channels / params.groups),
        first(TakeRemainder(image, params.groups) * members),
        params_(params),
        terms_{terms[0], terms[1], terms[2], terms[3]} {}

  // Those of the thread's first channel, early, so that nothing waits for them.
  __device__ void LoadTerms() {
    if (threadIdx.x < members) LoadTermsOf(first + threadIdx.x);
  }

  // The whole block calls it.
  __device__ void Finish(const Moments& moments, std::byte* output) {
    const int64_t plane = params_.batch * params_.channels;
    float* const results = &At<float>(output + params_.output_offset) +
                           image * params_.channels + first;
    for (int64_t member = threadIdx.x; member < members; member += blockDim.x) {
      if (member != threadIdx.x) LoadTermsOf(first + member);
      float scale = moments.InverseDeviation(params_.epsilon);
      float shift = 0;
#pragma unroll
      for (size_t i = 0; i < GroupStatistics::kMaxTerms; ++i) {
        const GroupStatisticsParams::Term& term = params_.terms[i];
        if (!term.present) break;
        const float value = FloatFromBits(bits_[i], term.type);
        if (term.multiplies) scale *= value;
        shift = term.multiplies ? shift * value : shift + value;
      }
      results[member] = moments.mean;
      results[plane + member] = scale;
      results[2 * plane + member] = shift;
    }
  }

  int64_t image;
  const int64_t members;
  const int64_t first;

 private:
  __device__ void LoadTermsOf(int64_t channel) {
#pragma unroll
    for (size_t i = 0; i < GroupStatistics::kMaxTerms; ++i) {
      const GroupStatisticsParams::Term& term = params_.terms[i];
      if (!term.present) break;
      int64_t entry = channel;
      TakeRemainder(entry, term.channels);
      bits_[i] =
          LoadFloatBits(terms_[i] + term.offset + image * term.image_stride +
                            entry * term.stride,
                        term.type);
    }
  }

  const GroupStatisticsParams& params_;
  Terms terms_;
  uint32_t bits_[GroupStatistics::kMaxTerms] = {};
};

__global__ void __launch_bounds__(kThreads)
    MergeGroups(const std::byte* summaries, const std::byte* term0,
                const std::byte* term1, const std::byte* term2,
                const std::byte* term3, std::byte* output,
                const __grid_constant__ GroupStatisticsParams params) {
  Group group(params, {term0, term1, term2, term3});
  const int64_t members = group.members;
  AwaitPredecessor();

  group.LoadTerms();
  const float2* const of_group = &At<float2>(summaries) + group.first +
                                 group.image * params.parts * params.channels;
  Moments moments = Moments::Empty();
#pragma unroll 2
  for (int64_t i = threadIdx.x; i < params.parts * members; i += blockDim.x) {
    int64_t part = i;
    const int64_t member = TakeRemainder(part, members);
    const float2 summary = of_group[part * params.channels + member];
    moments = moments.MergedWith(
        {static_cast<float>(PixelsOfPart(params, part)), summary.x, summary.y});
  }
  moments = MergeBlock(moments);
  __shared__ Moments merged;
  if (threadIdx.x == 0) merged = moments;
  __syncthreads();
  group.Finish(merged, output);
}

template <DataType kType>
__global__ void __launch_bounds__(kMaxBlockThreads)
    SummarizeGroups(const std::byte* input, const std::byte* term0,
                    const std::byte* term1, const std::byte* term2,
                    const std::byte* term3, std::byte* output,
                    const __grid_constant__ GroupStatisticsParams params) {
  constexpr int kLanes = sizeof(uint32_t) / SizeOf(kType);
  Group group(params, {term0, term1, term2, term3});
  input += params.offset + group.image * params.image_stride +
           group.first * SizeOf(kType);
  const auto words =
      static_cast<uint32_t>(params.pixels) * params.group_words.value();
  AwaitPredecessor();

  group.LoadTerms();
  uint32_t bits[kGroupWordsPerThread];
#pragma unroll
  for (int i = 0; i < kGroupWordsPerThread; ++i) {
    uint32_t pixel = min(threadIdx.x + i * blockDim.x, words - 1);
    const uint32_t word = params.group_words.TakeRemainder(pixel);
    bits[i] = (&At<uint32_t>(input + pixel * params.pixel_stride))[word];
  }
  const auto total = [&](float(&shared)[kWarpSize], auto function) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kGroupWordsPerThread * kLanes; ++i) {
      if (threadIdx.x + i / kLanes * blockDim.x < words)
        sum +=
            function(FloatFromBits(bits[i / kLanes] >> i % kLanes * 16, kType));
    }
    return CombineRow(sum, shared, SumOf());
  };
  __shared__ float sums[2][kWarpSize];
  Moments moments = {static_cast<float>(words * kLanes)};
  // Around the first element, so that equal ones have exactly their mean.
  const float base = LoadFloat(input, kType);
  moments.mean =
      base + total(sums[0], [&](float x) { return x - base; }) / moments.count;
  moments.squares = total(sums[1], [&](float x) {
    return (x - moments.mean) * (x - moments.mean);
  });
  group.Finish(moments, output);
}

template <DataType kType>
SummarizeChannelsKernel KernelOf(bool in_chunks) {
  return in_chunks ? SummarizeChannels<kType, kChunkBytes / SizeOf(kType)>
                   : SummarizeChannels<kType, 1>;
}

}  // namespace

SummarizeChannelsKernel SummarizeChannelsKernelFor(DataType type,
                                                   bool in_chunks) {
  if (type == DataType::kFloat16)
    return KernelOf<DataType::kFloat16>(in_chunks);
  if (type == DataType::kBFloat16)
    return KernelOf<DataType::kBFloat16>(in_chunks);
  return KernelOf<DataType::kFloat32>(in_chunks);
}

MergeGroupsKernel MergeGroupsKernelOf() { return MergeGroups; }

MergeGroupsKernel WholeGroupsKernelFor(DataType type) {
  if (type == DataType::kFloat16) return SummarizeGroups<DataType::kFloat16>;
  if (type == DataType::kBFloat16) return SummarizeGroups<DataType::kBFloat16>;
  return SummarizeGroups<DataType::kFloat32>;
}

}  // namespace graphlease::kernels
