// Depthwise convolution over one or two axes, with any strides. A thread takes
// one channel, or four adjacent ones, of a few neighbouring pixels in a row.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_DEPTHWISE_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_DEPTHWISE_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/image/plane_layout.h"
#include "src/tensor/activation.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

inline constexpr int kDepthwisePixels = 4;

// Launched with FlatShape(threads). Starts and strides are in bytes.
struct DepthwiseParams {
  struct Tensor {
    int64_t start;
    int64_t batch;
    int64_t row;
    int64_t column;
    int64_t channel;
  };

  int64_t threads;
  // The output's channels, over those of a thread.
  int channel_groups;
  // Output channels for each of the input.
  int multiplier;
  int column_groups;
  PlaneAxis rows;
  PlaneAxis columns;
  Tensor input;
  Tensor filter;
  Tensor residual;
  Tensor output;
  int64_t bias_start;
  int64_t bias_stride;
  int32_t* overflow;
  bool has_bias;
  bool has_residual;
  Activation activation;
};

using DepthwiseKernel = void (*)(const std::byte* input,
                                 const std::byte* filter, const std::byte* bias,
                                 const std::byte* residual, std::byte* output,
                                 DepthwiseParams params);

// With `in_quads`, each four channels are aligned and the multiplier is one.
DepthwiseKernel DepthwiseKernelFor(DataType type, bool in_quads);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_DEPTHWISE_KERNEL_H_
