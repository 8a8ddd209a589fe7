// A convolution as a tiled product.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_CONVOLUTION_SM80_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_CONVOLUTION_SM80_H_

#include <cstddef>

#include "src/kernels/device/image_windows.h"
#include "src/kernels/matmul/sm80_kernel.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// Launched like a TiledMatMulKernel, with the filter as a transposed b. Of
// `params.a`, only the start counts.
using TiledConvolutionKernel =
    void (*)(const std::byte* input, const std::byte* filter,
             const std::byte* bias, const std::byte* residual,
             std::byte* output, TiledMatMulParams params, ImageWindows windows);

TiledConvolutionKernel TiledConvolutionKernelFor(DataType type, bool allow_tf32,
                                                 int warp_rows);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_CONVOLUTION_SM80_H_
