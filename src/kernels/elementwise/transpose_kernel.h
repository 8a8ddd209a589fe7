// Copies between tensors whose elements are adjacent along different axes. A
// block takes a square tile through shared memory, so that it both reads and
// writes whole sectors.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_TRANSPOSE_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_TRANSPOSE_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"

namespace graphlease::kernels {

// The source's rows are the destination's columns.
struct TransposeParams {
  enum Operand { kFrom, kTo, kOperands };

  static constexpr int kTile = 64;
  static constexpr int kThreads = 256;

  // Of the source.
  int64_t rows;
  int64_t columns;
  // Between two rows of each.
  int64_t pitches[kOperands];
  Indexer<kOperands> matrices;
};

using TransposeKernel = void (*)(const std::byte* from, std::byte* to,
                                 TransposeParams params);

// Launch it with a block for each tile of each matrix.
TransposeKernel TransposeKernelFor(int element_bytes);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_TRANSPOSE_KERNEL_H_
