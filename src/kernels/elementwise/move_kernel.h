// Moves bytes between strided tensors, by index if asked: copies, gathers and
// scatters.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_MOVE_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_MOVE_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/divisor.h"
#include "src/kernels/device/indexer.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

struct MoveParams {
  enum Operand { kFrom, kIndices, kTo, kOperands };

  // One thread moves each word.
  int64_t words;
  // The rest describes the axis that the indices pick on, if there is one.
  bool indexed;
  // Whether it is an axis of `to`, and not of `from`.
  bool scatters;
  DataType index_type;
  int64_t entries;
  int64_t entry_stride;
  int32_t* index_error;
  Indexer<kOperands> indexer;
};

// For a large move whose count and offsets fit an int.
struct ManyMovesParams {
  static constexpr int kThreads = 128;
  static constexpr int kWordsPerThread = 4;

  // Its indexer's extents again.
  Divisor extents[kMaxAxes];
  MoveParams move;
};

using MoveKernel = void (*)(const std::byte* from, const std::byte* indices,
                            std::byte* to, MoveParams params);

using ManyMovesKernel = void (*)(const std::byte* from,
                                 const std::byte* indices, std::byte* to,
                                 ManyMovesParams params);

struct MoveKernels {
  MoveKernel one_each;
  ManyMovesKernel many_each;
};

// For words of 1, 2, 4, 8 or 16 bytes.
MoveKernels MoveKernelsFor(int word_bytes);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_MOVE_KERNEL_H_
