// Finds where the largest or smallest elements of each row are.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_TOP_K_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_TOP_K_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// `length` fits in 32 bits, and each row of the output is dense.
struct TopKParams {
  enum Operand { kInput, kOutput, kOperands };

  DataType type;
  bool largest;
  int64_t row_count;
  int64_t length;
  int64_t stride;
  int64_t k;
  Indexer<kOperands> rows;
};

using TopKKernel = void (*)(const std::byte* input, std::byte* output,
                            TopKParams params);

// For a k of one. Launched with RowShape() for a power of two.
TopKKernel FindBestKernel();

// Compares every pair, with one thread for each element.
TopKKernel CountRanksKernel();

// One block for each row.
TopKKernel SelectAndSortKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_TOP_K_KERNEL_H_
