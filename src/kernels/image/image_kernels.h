// Convolution, pooling and resampling with any strides. A thread computes one
// element, and adjacent threads have adjacent channels.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_IMAGE_KERNELS_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_IMAGE_KERNELS_H_

#include <cstddef>
#include <cstdint>

#include "src/tensor/activation.h"
#include "src/tensor/data_type.h"
#include "src/tensor/sliding_window.h"

namespace graphlease::kernels {

// Batch, depth, height, width and channels.
inline constexpr int kImageAxes = kMaxSpatialAxes + 2;

struct ImageLayout {
  int64_t offset;
  int64_t extents[kImageAxes];
  int64_t strides[kImageAxes];
};

struct ConvolutionParams {
  int64_t count;
  // Channels per group.
  int64_t group_inputs;
  int64_t group_outputs;
  int32_t* overflow;
  bool has_bias;
  bool has_residual;
  Activation activation;
  WindowAxis window[kMaxSpatialAxes];
  ImageLayout input;
  ImageLayout filter;
  ImageLayout bias;
  ImageLayout residual;
  ImageLayout output;
};

struct PoolParams {
  int64_t count;
  Pooling pooling;
  WindowAxis window[kMaxSpatialAxes];
  ImageLayout input;
  ImageLayout output;
};

struct TableLayout {
  int64_t offset;
  int64_t row_stride;
  int64_t tap_stride;
};

struct ResampledAxis {
  bool has_tables = false;
  int64_t taps = 1;
  TableLayout sources = {};
  TableLayout weights = {};
};

struct ResampleParams {
  int64_t count;
  float outside;
  int32_t* overflow;
  ResampledAxis axes[kMaxSpatialAxes];
  ImageLayout input;
  ImageLayout output;
};

using ConvolutionKernel = void (*)(const std::byte* input,
                                   const std::byte* filter,
                                   const std::byte* bias,
                                   const std::byte* residual, std::byte* output,
                                   ConvolutionParams params);
using PoolKernel = void (*)(const std::byte* input, std::byte* output,
                            PoolParams params);
using ResampleKernel = void (*)(
    const std::byte* input, const std::byte* depth_sources,
    const std::byte* depth_weights, const std::byte* row_sources,
    const std::byte* row_weights, const std::byte* column_sources,
    const std::byte* column_weights, std::byte* output, ResampleParams params);

// Launch each with FlatShape(params.count).
ConvolutionKernel ConvolutionKernelFor(DataType type, bool transposed);
// In these, an element of a layout is `lanes` adjacent channels: one or four.
PoolKernel PoolKernelFor(DataType type, int lanes);
ResampleKernel ResampleKernelFor(DataType type, int lanes);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_IMAGE_KERNELS_H_
