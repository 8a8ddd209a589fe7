// Running sums and products along each row.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_SCAN_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_SCAN_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

inline constexpr int kLongScanThreads = 256;
inline constexpr int kLongScanTurns = 8;

// Launched with RowShape(). The grid's y counts the parts of a row, if a block
// has only one row. Totals and carries are accumulators, a dense [rows, parts].
struct ScanParams {
  enum Operand { kInput, kOutput, kOperands };

  DataType type;
  bool multiplies;
  bool exclusive;
  // Whether the output is only each part's total.
  bool only_totals;
  // Whether each part starts from its carry.
  bool has_carries;
  int64_t row_count;
  int64_t length;
  // Of a part.
  int64_t span;
  int64_t input_stride;
  int64_t output_stride;
  Indexer<kOperands> rows;
};

using ScanKernel = void (*)(const std::byte* input, const std::byte* carries,
                            std::byte* output, ScanParams params);

ScanKernel ScanKernelFor(DataType type);

// With kLongScanTurns elements at once to each of up to kLongScanThreads
// threads.
ScanKernel LongScanKernelFor(DataType type);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_SCAN_KERNEL_H_
