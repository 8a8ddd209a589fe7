#include "src/kernels/image/pooling_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/lanes.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

// A thread's channels of any pixel: parts of kLanes adjacent ones. Single
// channels follow each other, and chunks are spread over the pixel, so that
// neighbouring threads have neighbouring ones.
template <DataType kType, int kLanes, int kParts>
class OwnChannels {
 public:
  static constexpr int kCount = kLanes * kParts;
  using Part = Lanes<kType, kLanes>;

  struct Pixel {
    __device__ float operator[](int i) const {
      return parts[i / kLanes][i % kLanes];
    }

    Part parts[kParts];
  };

  __device__ OwnChannels(const PixelWalk& walk, const std::byte* input,
                         std::byte* output)
      : walk_(walk) {
    uint32_t rest = blockIdx.x * blockDim.x + threadIdx.x;
    exists = rest < walk.threads;
    uint32_t group = 0;
    if (!walk.is_planar) group = walk.channel_groups.TakeRemainder(rest);
    x = walk.columns.TakeRemainder(rest);
    y = walk.rows.TakeRemainder(rest);
    if (walk.is_planar) group = walk.channel_groups.TakeRemainder(rest);
    const int channel = group * (kLanes > 1 ? kLanes : kParts);
    last_ = kLanes > 1 ? kParts - 1 : min(walk.channels - channel, kParts) - 1;
    input_ = input + walk.input.StartOf(rest) + channel * walk.input.channel;
    output_ = output + walk.output.StartOf(rest) +
              (walk.output.OffsetOf(y, x) + channel * walk.output.channel);
  }

  // Channels past the last repeat it.
  __device__ Pixel Load(int offset) const {
    Pixel pixel;
#pragma unroll
    for (int i = 0; i < kParts; ++i) {
      pixel.parts[i] =
          Part::Load(input_ + (offset + ChannelOf(i) * walk_.input.channel));
    }
    return pixel;
  }

  __device__ void Store(const float (&values)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kParts; ++i) {
      float part[kLanes];
#pragma unroll
      for (int j = 0; j < kLanes; ++j) part[j] = values[i * kLanes + j];
      if (i == 0 || i <= last_)
        Part::Store(output_ + ChannelOf(i) * walk_.output.channel, part);
    }
  }

  bool exists;
  // In the output.
  int x;
  int y;

 private:
  // Counted from the first part's.
  __device__ int ChannelOf(int part) const {
    if (part == 0) return 0;
    return kLanes > 1 ? part * kLanes * walk_.channel_groups.value()
                      : min(part, last_);
  }

  const PixelWalk& walk_;
  const std::byte* input_;
  std::byte* output_;
  int last_;
};

__device__ float LargerOrNan(float a, float b) {
  float larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
  return larger;
}

template <DataType kType, int kLanes, int kParts>
__global__ void PoolPixels(const std::byte* input, std::byte* output,
                           const __grid_constant__ PixelPoolParams params) {
  using Own = OwnChannels<kType, kLanes, kParts>;
  const Own own(params.walk, input, output);
  struct Run {
    int first;
    int count;
    int padded_count;
  };
  const auto run_of = [](const PlaneAxis& axis, int window, int padded) {
    const int start = window * axis.stride - axis.pad;
    const int first = max(start, 0);
    return Run{first, max(min(start + axis.taps, axis.input_extent) - first, 0),
               max(min(axis.taps, padded - window * axis.stride), 0)};
  };
  const Run rows = run_of(params.rows, own.y, params.padded_height);
  const Run columns = run_of(params.columns, own.x, params.padded_width);
  const int taps = rows.count * columns.count;
  AwaitPredecessor();
  if (!own.exists) return;

  float result[Own::kCount];
  const auto reduce = [&](float identity, auto combine) {
    constexpr int kInFlight = 5;
#pragma unroll
    for (float& value : result) value = identity;
    int x = 0;
    int y = rows.first;
#pragma unroll 1
    for (int left = taps; left > 0; left -= kInFlight) {
      typename Own::Pixel pixels[kInFlight] = {};
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (i < left)
          pixels[i] =
              own.Load(params.walk.input.OffsetOf(y, columns.first + x));
        y += ++x == columns.count;
        if (x == columns.count) x = 0;
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (i >= left) break;
#pragma unroll
        for (int j = 0; j < Own::kCount; ++j)
          result[j] = combine(result[j], pixels[i][j]);
      }
    }
  };
  if (params.pooling == Pooling::kMax) {
    reduce(-INFINITY, [](float a, float b) { return LargerOrNan(a, b); });
  } else {
    reduce(0, SumOf());
    const float divisor =
        params.pooling == Pooling::kMean
            ? static_cast<float>(taps)
            : static_cast<float>(rows.padded_count) * columns.padded_count;
    if (params.pooling != Pooling::kSum && divisor > 1) {
#pragma unroll
      for (float& value : result) value /= divisor;
    }
  }
  own.Store(result);
}

template <DataType kType, int kLanes, int kParts>
__global__ void ResamplePixels(
    const std::byte* input, const std::byte* row_sources,
    const std::byte* row_weights, const std::byte* column_sources,
    const std::byte* column_weights, std::byte* output,
    const __grid_constant__ PixelResampleParams params) {
  using Own = OwnChannels<kType, kLanes, kParts>;
  const Own own(params.walk, input, output);
  AwaitPredecessor();
  if (!own.exists) return;

  struct Tap {
    int source;
    float weight;
    bool inside;
  };
  const auto tap_of = [](const PixelResampleParams::Axis& axis, int entry,
                         const std::byte* sources, const std::byte* weights) {
    const int source = (&At<int32_t>(sources + axis.sources_start))[entry];
    return Tap{source, (&At<float>(weights + axis.weights_start))[entry],
               source >= 0 && source < axis.input_extent};
  };
  float sums[Own::kCount] = {};
  bool inside = true;
#pragma unroll 1
  for (int h = 0; h < max(params.rows.taps, 1); ++h) {
    const Tap row = params.rows.taps == 0
                        ? Tap{0, 1, true}
                        : tap_of(params.rows, own.y * params.rows.taps + h,
                                 row_sources, row_weights);
#pragma unroll 2
    for (int w = 0; w < params.columns.taps; ++w) {
      const Tap column = tap_of(params.columns, own.x * params.columns.taps + w,
                                column_sources, column_weights);
      const float weight = row.weight * column.weight;
      inside &= row.inside && column.inside;
      typename Own::Pixel pixel = {};
      if (inside && weight != 0)
        pixel = own.Load(params.walk.input.OffsetOf(row.source, column.source));
#pragma unroll
      for (int j = 0; j < Own::kCount; ++j) sums[j] += weight * pixel[j];
    }
  }
#pragma unroll
  for (float& sum : sums) sum = inside ? sum : params.outside;
  CheckOverflow(sums, params.overflow);
  own.Store(sums);
}

template <DataType kType>
PixelKernels KernelsOf(PixelShare share) {
  constexpr int kLanes = kChunkBytes / SizeOf(kType);
  constexpr int kParts = PixelWalk::kParts;
  if (share == PixelShare::kChunk)
    return {PoolPixels<kType, kLanes, 1>, ResamplePixels<kType, kLanes, 1>};
  if (share == PixelShare::kChunks)
    return {nullptr, ResamplePixels<kType, kLanes, kParts>};
  return {PoolPixels<kType, 1, kParts>, ResamplePixels<kType, 1, kParts>};
}

}  // namespace

PixelKernels PixelKernelsFor(DataType type, PixelShare share) {
  if (type == DataType::kFloat16) return KernelsOf<DataType::kFloat16>(share);
  if (type == DataType::kBFloat16) return KernelsOf<DataType::kBFloat16>(share);
  return KernelsOf<DataType::kFloat32>(share);
}

}  // namespace graphlease::kernels
