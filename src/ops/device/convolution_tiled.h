// A convolution as a tiled product.

#ifndef GRAPHLEASE_SRC_OPS_DEVICE_CONVOLUTION_TILED_H_
#define GRAPHLEASE_SRC_OPS_DEVICE_CONVOLUTION_TILED_H_

#include <cstddef>

#include "src/ops/device/image_windows.h"
#include "src/ops/device/matmul_tiled.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// Launched like a TiledMatMulKernel, with the filter as a transposed b. Of
// `params.a`, only the start counts.
using TiledConvolutionKernel =
    void (*)(const std::byte* input, const std::byte* filter,
             const std::byte* bias, const std::byte* residual,
             std::byte* output, TiledMatMulParams params, ImageWindows windows);

// Fp32 is rounded to TF32.
TiledConvolutionKernel TiledConvolutionKernelFor(DataType type, int warp_rows);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_OPS_DEVICE_CONVOLUTION_TILED_H_
