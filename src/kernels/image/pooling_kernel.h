// Pooling and resampling over one or two axes, with offsets that fit an int. A
// thread takes several channels of one pixel of the output.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_POOLING_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_POOLING_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/divisor.h"
#include "src/kernels/image/plane_layout.h"
#include "src/tensor/data_type.h"
#include "src/tensor/sliding_window.h"

namespace graphlease::kernels {

// What a thread has of its pixel: PixelWalk::kParts channels, one aligned
// chunk, or that many chunks. Only resampling has the last.
enum class PixelShare : uint8_t { kChannels, kChunk, kChunks };

// Which thread takes what. Launched with FlatShape(threads).
struct PixelWalk {
  static constexpr int kParts = 4;

  uint32_t threads;
  int channels;
  Divisor channel_groups;
  Divisor columns;
  Divisor rows;
  // Whether adjacent threads have adjacent pixels, and not adjacent channels.
  bool is_planar;
  PlaneLayout input;
  PlaneLayout output;
};

struct PixelPoolParams {
  PixelWalk walk;
  Pooling pooling;
  // Neither is dilated.
  PlaneAxis rows;
  PlaneAxis columns;
  // With the padding on both sides.
  int padded_height;
  int padded_width;
};

struct PixelResampleParams {
  // Dense tables of `taps` for each pixel of the output.
  struct Axis {
    int input_extent = 1;
    // Zero for the rows of an image that has only one axis.
    int taps = 0;
    int64_t sources_start = 0;
    int64_t weights_start = 0;
  };

  PixelWalk walk;
  Axis rows;
  Axis columns;
  float outside;
  int32_t* overflow;
};

using PixelPoolKernel = void (*)(const std::byte* input, std::byte* output,
                                 PixelPoolParams params);
using PixelResampleKernel = void (*)(const std::byte* input,
                                     const std::byte* row_sources,
                                     const std::byte* row_weights,
                                     const std::byte* column_sources,
                                     const std::byte* column_weights,
                                     std::byte* output,
                                     PixelResampleParams params);

struct PixelKernels {
  PixelPoolKernel pool;
  PixelResampleKernel resample;
};

PixelKernels PixelKernelsFor(DataType type, PixelShare share);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_POOLING_KERNEL_H_
