// Depthwise convolution through shared memory. A block copies the pixels under
// a tile of the output, for one slab of channels. A thread then takes two
// channels of a strip: a few neighbouring pixels in a row.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_DEPTHWISE_TILES_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_DEPTHWISE_TILES_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/divisor.h"
#include "src/kernels/image/plane_layout.h"
#include "src/tensor/activation.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// A block's x counts pairs of channels, and its y strips, down the tile first.
// The input, the residual and the output have aligned chunks of channels.
struct DepthwiseTilesParams {
  static constexpr int kSlabChannels = 32;
  static constexpr int kPairs = kSlabChannels / 2;
  static constexpr int kShortStrip = 8;
  // For fp16. It divides the widths that halving 224 pixels gives.
  static constexpr int kLongStrip = 14;
  static constexpr int kMaxStrips = 16;

  PlaneAxis rows;
  PlaneAxis columns;
  PlaneLayout input;
  PlaneLayout filter;
  PlaneLayout residual;
  PlaneLayout output;
  int64_t bias_start;
  int64_t bias_stride;
  int channels;
  Divisor column_taps;
  // The blocks count these, and then the images.
  Divisor slabs;
  Divisor tiles_across;
  Divisor tiles_down;
  Divisor tile_height;
  int tile_width;
  // Of the pixels under a tile. In shared memory they follow the weights, which
  // are floats there.
  Divisor patch_width;
  uint32_t patch_pixels;
  int patch_start;
  int patch_row_bytes;
  // So many load their weights while the kernel before still runs. The others
  // would only put off their pixels.
  uint32_t early_blocks;
  bool has_bias;
  bool has_residual;
  Activation activation;
  int32_t* overflow;
};

using DepthwiseTilesKernel = void (*)(
    const std::byte* input, const std::byte* filter, const std::byte* bias,
    const std::byte* residual, std::byte* output, DepthwiseTilesParams params);

DepthwiseTilesKernel DepthwiseTilesKernelFor(DataType type, int strip_pixels);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_DEPTHWISE_TILES_KERNEL_H_
