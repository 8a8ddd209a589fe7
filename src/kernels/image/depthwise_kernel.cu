#include "src/kernels/image/depthwise_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/activation.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

constexpr int kPixels = kDepthwisePixels;

template <DataType kType>
__device__ Quad LoadQuad(const std::byte* address) {
  if constexpr (kType == DataType::kFloat32) {
    return At<Quad>(address);
  } else {
    const uint2 bits = At<uint2>(address);
    return QuadFromBits({bits.x, bits.y}, kType);
  }
}

template <DataType kType>
__global__ void ConvolveDepthwise(
    const std::byte* input, const std::byte* filter, const std::byte* bias,
    const std::byte* residual, std::byte* output,
    const __grid_constant__ DepthwiseParams params) {
  const DepthwiseParams::Axis& rows = params.rows;
  const DepthwiseParams::Axis& columns = params.columns;
  int64_t image = GlobalThreadIndex();
  const int64_t channels =
      TakeRemainder(image, params.quads) * 4 * SizeOf(kType);
  const int column = TakeRemainder(image, params.column_groups) * kPixels;
  const int row = TakeRemainder(image, rows.output_extent);
  const int first_x = column * columns.stride - columns.pad;
  input += params.input.start + image * params.input.batch + channels;
  filter += params.filter.start + channels;
  AwaitPredecessor();
  if (GlobalThreadIndex() >= params.threads) return;

  const Quad start = params.has_bias
                         ? LoadQuad<kType>(bias + params.bias_start + channels)
                         : Quad{};
  Quad sums[kPixels] = {start, start, start, start};
  // Each tap then needs what the one before had, moved by one pixel.
  const bool slides = columns.stride == columns.dilation;
  for (int row_tap = 0; row_tap < rows.taps; ++row_tap) {
    const int y = row * rows.stride - rows.pad + row_tap * rows.dilation;
    if (y < 0 || y >= rows.input_extent) continue;
    const std::byte* const line = input + y * params.input.row;
    const auto pixel = [&](int i, int tap) {
      const int x = first_x + i * columns.stride + tap * columns.dilation;
      return x >= 0 && x < columns.input_extent
                 ? LoadQuad<kType>(line + x * params.input.column)
                 : Quad{};
    };
    const auto add = [&](const Quad(&pixels)[kPixels], int tap) {
      const Quad weights = LoadQuad<kType>(
          filter + row_tap * params.filter.row + tap * params.filter.column);
#pragma unroll
      for (int i = 0; i < 4 * kPixels; ++i)
        sums[i / 4][i % 4] += weights[i % 4] * pixels[i / 4][i % 4];
    };
    if (slides) {
      Quad pixels[kPixels] = {{}, pixel(0, 0), pixel(1, 0), pixel(2, 0)};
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
             (column + i) * tensor.column + channels;
    };
    const Quad more = params.has_residual
                          ? LoadQuad<kType>(residual + offset(params.residual))
                          : Quad{};
#pragma unroll
    for (int j = 0; j < 4; ++j) sums[i][j] += more[j];
    ApplyActivation<SizeOf(kType) == 2>(params.activation, sums[i].values);
    CheckOverflow(sums[i].values, params.overflow);
    StoreQuad(output + offset(params.output), kType, sums[i]);
  }
}

}  // namespace

DepthwiseKernel DepthwiseKernelFor(DataType type) {
  if (type == DataType::kFloat16) return ConvolveDepthwise<DataType::kFloat16>;
  if (type == DataType::kBFloat16)
    return ConvolveDepthwise<DataType::kBFloat16>;
  return ConvolveDepthwise<DataType::kFloat32>;
}

}  // namespace graphlease::kernels
