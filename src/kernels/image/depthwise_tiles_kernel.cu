#include "src/kernels/image/depthwise_tiles_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/activation.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

using Params = DepthwiseTilesParams;
constexpr int kPairs = Params::kPairs;

template <DataType kType>
constexpr int kPixelBytes = Params::kSlabChannels * SizeOf(kType);

template <DataType kType>
__device__ float2 LoadPair(const std::byte* address) {
  if constexpr (kType == DataType::kFloat32) {
    return At<float2>(address);
  } else {
    const uint32_t bits = At<uint32_t>(address);
    if constexpr (kType == DataType::kFloat16)
      return __half22float2(reinterpret_cast<const __half2&>(bits));
    return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xffff0000U)};
  }
}

__device__ void AddProduct(float2 weight, float2 pixel, int i, float* sums) {
  sums[2 * i] = fmaf(weight.x, pixel.x, sums[2 * i]);
  sums[2 * i + 1] = fmaf(weight.y, pixel.y, sums[2 * i + 1]);
}

// With zeros for the padding, and for the channels past the last.
template <DataType kType>
__device__ void StartPatchCopy(const Params& params, const std::byte* image,
                               int top, int left, int first_channel,
                               std::byte* patch) {
  constexpr int kChunks = kPixelBytes<kType> / kChunkBytes;
  const int byte = threadIdx.x % kChunks * kChunkBytes;
  const bool exists = first_channel + byte / SizeOf(kType) < params.channels;
  image += first_channel * SizeOf(kType) + byte;
#pragma unroll 2
  for (uint32_t pixel = (threadIdx.y * kPairs + threadIdx.x) / kChunks;
       pixel < params.patch_pixels; pixel += blockDim.y * (kPairs / kChunks)) {
    uint32_t row = pixel;
    const int column = params.patch_width.TakeRemainder(row);
    const int y = top + row;
    const int x = left + column;
    const bool inside =
        exists && params.rows.Holds(y) && params.columns.Holds(x);
    StartChunkCopy(patch + row * params.patch_row_bytes +
                       column * kPixelBytes<kType> + byte,
                   image + (inside ? params.input.OffsetOf(y, x) : 0), inside);
  }
}

// The usual rows of taps, where a pixel is loaded once for all that meet it.
template <DataType kType, int kPixels, int kTaps, int kStride>
__device__ void AddRows(const Params& params, const float2* weights,
                        const std::byte* pixels, float* sums) {
#pragma unroll 1
  for (int row = 0; row < params.rows.taps; ++row) {
    float2 taps[kTaps];
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) taps[tap] = weights[tap * kPairs];
#pragma unroll
    for (int x = 0; x < (kPixels - 1) * kStride + kTaps; ++x) {
      const float2 pixel = LoadPair<kType>(pixels + x * kPixelBytes<kType>);
#pragma unroll
      for (int i = 0; i < kPixels; ++i) {
        const int tap = x - i * kStride;
        if (tap >= 0 && tap < kTaps) AddProduct(taps[tap], pixel, i, sums);
      }
    }
    weights += kTaps * kPairs;
    pixels += params.rows.dilation * params.patch_row_bytes;
  }
}

template <DataType kType, int kPixels>
__device__ void AddAnyRows(const Params& params, const float2* weights,
                           const std::byte* pixels, float* sums) {
  const PlaneAxis& columns = params.columns;
#pragma unroll 1
  for (int row = 0; row < params.rows.taps; ++row) {
#pragma unroll 1
    for (int tap = 0; tap < columns.taps; ++tap, weights += kPairs) {
#pragma unroll
      for (int i = 0; i < kPixels; ++i) {
        const int x = i * columns.stride + tap * columns.dilation;
        AddProduct(*weights, LoadPair<kType>(pixels + x * kPixelBytes<kType>),
                   i, sums);
      }
    }
    pixels += params.rows.dilation * params.patch_row_bytes;
  }
}

template <DataType kType, int kPixels>
__device__ void AddWindows(const Params& params, const float2* weights,
                           const std::byte* pixels, float* sums) {
  const PlaneAxis& columns = params.columns;
  const auto is = [&](int taps, int stride) {
    return columns.taps == taps && columns.stride == stride &&
           columns.dilation == 1;
  };
  if (is(3, 1))
    return AddRows<kType, kPixels, 3, 1>(params, weights, pixels, sums);
  if (is(3, 2))
    return AddRows<kType, kPixels, 3, 2>(params, weights, pixels, sums);
  if (is(5, 1))
    return AddRows<kType, kPixels, 5, 1>(params, weights, pixels, sums);
  if (is(5, 2))
    return AddRows<kType, kPixels, 5, 2>(params, weights, pixels, sums);
  if (is(7, 1))
    return AddRows<kType, kPixels, 7, 1>(params, weights, pixels, sums);
  AddAnyRows<kType, kPixels>(params, weights, pixels, sums);
}

template <DataType kType, int kPixels>
__global__ void __launch_bounds__(kPairs* Params::kMaxStrips,
                                  kPixels > Params::kShortStrip ? 3 : 4)
    ConvolveDepthwiseTiles(const std::byte* input, const std::byte* filter,
                           const std::byte* bias, const std::byte* residual,
                           std::byte* output,
                           const __grid_constant__ Params params) {
  constexpr int kSize = SizeOf(kType);
  extern __shared__ __align__(16) std::byte depthwise_shared[];
  float2* const weights = &At<float2>(depthwise_shared) + threadIdx.x;
  std::byte* const patch = depthwise_shared + params.patch_start;
  uint32_t image = blockIdx.x;
  const int slab = params.slabs.TakeRemainder(image) * Params::kSlabChannels;
  const int left = params.tiles_across.TakeRemainder(image) * params.tile_width;
  const int top =
      params.tiles_down.TakeRemainder(image) * params.tile_height.value();
  const int channel = slab + 2 * threadIdx.x;
  uint32_t strip = threadIdx.y;
  const int row = params.tile_height.TakeRemainder(strip);
  const int column = strip * kPixels;
  const bool exists = channel < params.channels;
  const auto load_pair = [](const std::byte* first, int64_t stride) {
    return float2{LoadFloat(first, kType), LoadFloat(first + stride, kType)};
  };
  float2 start = {};
  const auto load_weights = [&] {
    if (!exists) return;
    if (params.has_bias) {
      start = load_pair(bias + params.bias_start + channel * params.bias_stride,
                        params.bias_stride);
    }
    filter += params.filter.start + channel * params.filter.channel;
    constexpr int kInFlight = 4;
    const uint32_t taps = params.rows.taps * params.columns.taps;
#pragma unroll 1
    for (uint32_t first = threadIdx.y; first < taps;
         first += kInFlight * blockDim.y) {
      float2 pairs[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        uint32_t y = min(first + i * blockDim.y, taps - 1);
        const int x = params.column_taps.TakeRemainder(y);
        pairs[i] = load_pair(filter + params.filter.OffsetOf(y, x),
                             params.filter.channel);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const uint32_t tap = first + i * blockDim.y;
        if (tap < taps) weights[tap * kPairs] = pairs[i];
      }
    }
  };
  const bool is_early = blockIdx.x < params.early_blocks;
  ReleaseSuccessor();
  if (is_early) load_weights();
  AwaitEarlierWork();

  StartPatchCopy<kType>(params, input + params.input.StartOf(image),
                        top * params.rows.stride - params.rows.pad,
                        left * params.columns.stride - params.columns.pad, slab,
                        patch);
  if (!is_early) load_weights();
  FinishChunkCopies();
  __syncthreads();
  const int pixels = params.columns.output_extent - left - column;
  if (!exists || top + row >= params.rows.output_extent || pixels <= 0) return;

  float sums[2 * kPixels];
#pragma unroll
  for (int i = 0; i < 2 * kPixels; ++i) sums[i] = i % 2 ? start.y : start.x;
  AddWindows<kType, kPixels>(
      params, weights,
      patch + row * params.rows.stride * params.patch_row_bytes +
          column * params.columns.stride * kPixelBytes<kType> +
          threadIdx.x * 2 * kSize,
      sums);
  const auto first_of = [&](const PlaneLayout& layout) {
    return layout.StartOf(image) +
           (layout.OffsetOf(top + row, left + column) + channel * kSize);
  };
  if (params.has_residual) {
    residual += first_of(params.residual);
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      const float2 more = LoadPair<kType>(
          residual + min(i, pixels - 1) * params.residual.column);
      sums[2 * i] += more.x;
      sums[2 * i + 1] += more.y;
    }
  }
  ApplyActivation<kSize == 2>(params.activation, sums);
  if (params.overflow != nullptr) {
#pragma unroll
    for (int i = 0; i < 2 * kPixels; ++i)
      sums[i] = i / 2 < pixels ? sums[i] : 0;
    CheckOverflow(sums, params.overflow);
  }
  output += first_of(params.output);
#pragma unroll
  for (int i = 0; i < kPixels; ++i, output += params.output.column) {
    if (i >= pixels) break;
    if constexpr (kSize == 4) {
      At<float2>(output) = {sums[2 * i], sums[2 * i + 1]};
    } else {
      At<uint32_t>(output) = PackPair(sums[2 * i], sums[2 * i + 1], kType);
    }
  }
}

}  // namespace

DepthwiseTilesKernel DepthwiseTilesKernelFor(DataType type, int strip_pixels) {
  using enum DataType;
  constexpr int kShort = Params::kShortStrip;
  if (type == kFloat32) return ConvolveDepthwiseTiles<kFloat32, kShort>;
  if (type == kBFloat16) return ConvolveDepthwiseTiles<kBFloat16, kShort>;
  return strip_pixels == kShort
             ? ConvolveDepthwiseTiles<kFloat16, kShort>
             : ConvolveDepthwiseTiles<kFloat16, Params::kLongStrip>;
}

}  // namespace graphlease::kernels
