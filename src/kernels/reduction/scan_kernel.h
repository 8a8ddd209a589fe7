// Running sums and products along each row.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_SCAN_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_SCAN_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// Launched with RowShape().
struct ScanParams {
  enum Operand { kInput, kOutput, kOperands };

  DataType type;
  bool multiplies;
  bool exclusive;
  int64_t row_count;
  int64_t length;
  int64_t input_stride;
  int64_t output_stride;
  Indexer<kOperands> rows;
};

using ScanKernel = void (*)(const std::byte* input, std::byte* output,
                            ScanParams params);

ScanKernel ScanKernelFor(DataType type);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_SCAN_KERNEL_H_
