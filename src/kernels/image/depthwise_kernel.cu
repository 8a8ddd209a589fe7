#include "src/kernels/image/depthwise_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/activation.cuh"
#include "src/kernels/device/lanes.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

constexpr int kPixels = kDepthwisePixels;

template <DataType kType, int kLanes>
__device__ Packed<float, kLanes> LoadPixel(const std::byte* address) {
  const auto lanes = Lanes<kType, kLanes>::Load(address);
  Packed<float, kLanes> pixel;
#pragma unroll
  for (int i = 0; i < kLanes; ++i) pixel[i] = lanes[i];
  return pixel;
}

template <DataType kType, int kLanes>
__global__ void ConvolveDepthwise(
    const std::byte* input, const std::byte* filter, const std::byte* bias,
    const std::byte* residual, std::byte* output,
    const __grid_constant__ DepthwiseParams params) {
  using Pixel = Packed<float, kLanes>;
  const PlaneAxis& rows = params.rows;
  const PlaneAxis& columns = params.columns;
  int64_t image = GlobalThreadIndex();
  const int channel = TakeRemainder(image, params.channel_groups) * kLanes;
  const int source = kLanes == 1 ? channel / params.multiplier : channel;
  const int column = TakeRemainder(image, params.column_groups) * kPixels;
  const int row = TakeRemainder(image, rows.output_extent);
  const int first_x = column * columns.stride - columns.pad;
  input += params.input.start + image * params.input.batch +
           source * params.input.channel;
  filter += params.filter.start + channel * params.filter.channel;
  AwaitPredecessor();
  if (GlobalThreadIndex() >= params.threads) return;

  const Pixel start =
      params.has_bias ? LoadPixel<kType, kLanes>(bias + params.bias_start +
                                                 channel * params.bias_stride)
                      : Pixel{};
  Pixel sums[kPixels] = {start, start, start, start};
  // Each tap then needs what the one before had, moved by one pixel.
  const bool slides = columns.stride == columns.dilation;
  for (int row_tap = 0; row_tap < rows.taps; ++row_tap) {
    const int y = row * rows.stride - rows.pad + row_tap * rows.dilation;
    if (y < 0 || y >= rows.input_extent) continue;
    const std::byte* const line = input + y * params.input.row;
    const auto pixel = [&](int i, int tap) {
      const int x = first_x + i * columns.stride + tap * columns.dilation;
      return x >= 0 && x < columns.input_extent
                 ? LoadPixel<kType, kLanes>(line + x * params.input.column)
                 : Pixel{};
    };
    const auto add = [&](const Pixel(&pixels)[kPixels], int tap) {
      const Pixel weights = LoadPixel<kType, kLanes>(
          filter + row_tap * params.filter.row + tap * params.filter.column);
#pragma unroll
      for (int i = 0; i < kLanes * kPixels; ++i)
        sums[i / kLanes][i % kLanes] +=
            weights[i % kLanes] * pixels[i / kLanes][i % kLanes];
    };
    if (slides) {
      Pixel pixels[kPixels] = {{}, pixel(0, 0), pixel(1, 0), pixel(2, 0)};
#pragma unroll 4
      for (int tap = 0; tap < columns.taps; ++tap) {
#pragma unroll
        for (int i = 0; i + 1 < kPixels; ++i) pixels[i] = pixels[i + 1];
        pixels[kPixels - 1] = pixel(kPixels - 1, tap);
        add(pixels, tap);
      }
    } else {
      for (int tap = 0; tap < columns.taps; ++tap)
        add({pixel(0, tap), pixel(1, tap), pixel(2, tap), pixel(3, tap)}, tap);
    }
  }
#pragma unroll
  for (int i = 0; i < kPixels; ++i) {
    if (column + i >= columns.output_extent) break;
    const auto offset = [&](const DepthwiseParams::Tensor& tensor) {
      return tensor.start + image * tensor.batch + row * tensor.row +
             (column + i) * tensor.column + channel * tensor.channel;
    };
    const Pixel more =
        params.has_residual
            ? LoadPixel<kType, kLanes>(residual + offset(params.residual))
            : Pixel{};
#pragma unroll
    for (int j = 0; j < kLanes; ++j) sums[i][j] += more[j];
    ApplyActivation<SizeOf(kType) == 2>(params.activation, sums[i].values);
    CheckOverflow(sums[i].values, params.overflow);
    Lanes<kType, kLanes>::Store(output + offset(params.output), sums[i].values);
  }
}

template <DataType kType>
DepthwiseKernel KernelOf(bool in_quads) {
  return in_quads ? ConvolveDepthwise<kType, 4> : ConvolveDepthwise<kType, 1>;
}

}  // namespace

DepthwiseKernel DepthwiseKernelFor(DataType type, bool in_quads) {
  if (type == DataType::kFloat16) return KernelOf<DataType::kFloat16>(in_quads);
  if (type == DataType::kBFloat16)
    return KernelOf<DataType::kBFloat16>(in_quads);
  return KernelOf<DataType::kFloat32>(in_quads);
}

}  // namespace graphlease::kernels
