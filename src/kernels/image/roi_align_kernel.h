// RoiAlign. A thread computes one channel of one bin.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_ROI_ALIGN_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_ROI_ALIGN_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// Launched with FlatShape(count). Starts and strides are in bytes.
struct RoiAlignParams {
  // A region that needs more along one axis of a bin fails the run.
  static constexpr int kMostSamples = 1 << 16;

  int64_t count;
  // Of the input and the output: images or regions, rows, columns, channels.
  int64_t input_extents[4];
  int64_t output_extents[4];
  int64_t input_strides[4];
  int64_t input_start;
  int64_t output_start;
  int64_t regions_start;
  int64_t regions_strides[2];
  int64_t images_start;
  int64_t images_stride;
  int32_t* index_error;
  float scale;
  float samples;
  DataType type;
  DataType regions_type;
  DataType images_type;
  bool half_pixel;
  bool maximum;
};

using RoiAlignKernel = void (*)(const std::byte* input,
                                const std::byte* regions,
                                const std::byte* images, std::byte* output,
                                RoiAlignParams params);

RoiAlignKernel GetRoiAlignKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_ROI_ALIGN_KERNEL_H_
