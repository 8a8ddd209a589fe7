// Writes the windows of an image out as the rows of a matrix.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_IM2COL_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_IM2COL_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/image_windows.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

struct WindowMatrixParams {
  // Of the output, which is dense. Zeros fill each row's last chunk.
  int chunks;
  int chunks_per_row;
  ImageWindows windows;
  // Of the input, in bytes.
  int64_t start;
  int64_t image_stride;
  int64_t row_stride;
  int64_t column_stride;
  int64_t channel_stride;
};

using WindowMatrixKernel = void (*)(const std::byte* input, std::byte* output,
                                    WindowMatrixParams params);

// Launch it with FlatShape(params.chunks).
WindowMatrixKernel WindowMatrixKernelFor(DataType type);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_IM2COL_KERNEL_H_
