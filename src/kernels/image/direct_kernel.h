// Direct convolution of few input channels on tensor cores, in fp16 or bf16.
//
// A block keeps the whole filter in shared memory, and there too the pixels
// under one tile of the output after another. So it reads each pixel about
// once, where an implicit GEMM would read it for every tap.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_DIRECT_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_DIRECT_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/divisor.h"
#include "src/kernels/image/plane_layout.h"
#include "src/tensor/activation.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// A quad is four channels of a pixel, with zeros past the last. A window's
// quads are multiplied four to a step. A slab is kSlabChannels of the output.
struct DirectParams {
  // Also a block's x. Its y counts the slabs that it works on at once.
  static constexpr int kTilePixels = 128;
  static constexpr int kMaxSlabsAtOnce = 2;
  static constexpr int kMinBlocksPerMultiprocessor = 3;
  static constexpr int kSlabChannels = 32;
  static constexpr int kQuadBytes = 8;
  // Of the filter, for one slab.
  static constexpr int kStepBytes = kSlabChannels * 4 * kQuadBytes;

  PlaneAxis rows;
  PlaneAxis columns;
  PlaneLayout input;
  // These have aligned chunks of channels.
  PlaneLayout residual;
  PlaneLayout output;
  // Both are dense.
  int64_t filter_start;
  int64_t bias_start;
  int input_channels;
  int output_channels;
  int slabs;
  int steps;
  int window_quads;
  Divisor pixel_quads;
  Divisor slab_steps;

  uint32_t tiles;
  Divisor tiles_across;
  Divisor tiles_down;
  // Of the output. A warp has four runs of eight pixels: one under the other,
  // or side by side if the tile is one row.
  int tile_width;
  int tile_height;
  // The pixels under a tile are copied in chunks, or else quad by quad.
  bool in_chunks;
  uint32_t patch_pixels;
  Divisor pixel_chunks;
  Divisor patch_width;

  // In shared memory, which starts with the filter.
  int pixel_bytes;
  int offsets_start;
  int bias_copy_start;
  int patch_start;

  bool filter_has_quads;
  bool weights_are_constant;
  bool has_bias;
  bool has_residual;
  Activation activation;
  int32_t* overflow;
  bool prefetches;
};

using DirectKernel = void (*)(const std::byte* input, const std::byte* filter,
                              const std::byte* bias, const std::byte* residual,
                              std::byte* output, DirectParams params);

DirectKernel DirectKernelFor(DataType type);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_DIRECT_KERNEL_H_
