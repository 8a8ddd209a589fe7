// A convolution as a tiled product whose a is never stored: its row for a pixel
// of the output is that pixel's window, tap after tap.

#ifndef GRAPHLEASE_SRC_OPS_DEVICE_CONVOLUTION_TILED_H_
#define GRAPHLEASE_SRC_OPS_DEVICE_CONVOLUTION_TILED_H_

#include <cstddef>

#include "src/base/data_type.h"
#include "src/ops/device/matmul_tiled.h"

namespace graphlease::kernels {

// Over a dense image with its channels last, whose size in bytes fits an int.
struct TiledWindows {
  struct Axis {
    int extent = 1;
    int windows = 1;
    int taps = 1;
    int stride = 1;
    int dilation = 1;
    int pad_before = 0;
  };

  Axis rows;
  Axis columns;
  // A multiple of 16.
  int pixel_bytes;
};

// Launched like a TiledMatMulKernel, with the filter as a transposed b. Of
// `params.a`, only the start counts.
using TiledConvolutionKernel =
    void (*)(const std::byte* input, const std::byte* filter,
             const std::byte* bias, const std::byte* residual,
             std::byte* output, TiledMatMulParams params, TiledWindows windows);

// Fp32 is rounded to TF32.
TiledConvolutionKernel TiledConvolutionKernelFor(DataType type, int warp_rows);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_OPS_DEVICE_CONVOLUTION_TILED_H_
