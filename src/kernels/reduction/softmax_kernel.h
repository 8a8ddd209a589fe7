// Softmax of each row.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_SOFTMAX_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_SOFTMAX_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// Each thread keeps this many elements in registers. A row has no more.
inline constexpr int kSoftmaxCachedElements = 8;

struct SoftmaxParams {
  enum Operand { kInput, kOutput, kOperands };

  bool gives_logarithms;
  int64_t row_count;
  int64_t width;
  int64_t input_stride;
  int64_t output_stride;
  Indexer<kOperands> rows;
};

using SoftmaxKernel = void (*)(const std::byte* input, std::byte* output,
                               SoftmaxParams params);

// Launch it with RowShape().
SoftmaxKernel SoftmaxKernelFor(DataType type);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_SOFTMAX_KERNEL_H_
