// Finds where the largest or smallest elements of each row are.
//
// The kernels order tickets: an element's key above its 32-bit position. No two
// of a row are equal, and a lower one comes earlier in the result.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_TOP_K_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_TOP_K_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

inline constexpr int kSortedPerThread = 8;
inline constexpr int kMaxSortingThreads = 512;
inline constexpr int kMergedRuns = 4;
inline constexpr int kMergingThreads = 256;

constexpr int TicketBytes(DataType type) { return SizeOf(type) == 8 ? 16 : 8; }

// With a gap after each thread's, which spreads them over the banks.
constexpr size_t SharedTicketBytes(int64_t threads, DataType type) {
  return threads * (kSortedPerThread + 1) * TicketBytes(type);
}

// `length` fits in 32 bits, and each row of the output is dense.
//
// A row may be cut into `parts` of `span` elements. A part's result is a run:
// its first min(k, span) tickets in order, or fewer if the row ends. The runs
// of all rows lie evenly spaced in scratch.
struct TopKParams {
  enum Operand { kInput, kOutput, kOperands };

  DataType type;
  bool largest;
  // Whether the kernel writes positions to the output, and not runs.
  bool is_last;
  int64_t row_count;
  int64_t length;
  int64_t stride;
  int64_t k;
  int64_t parts;
  int64_t span;
  Indexer<kOperands> rows;
};

using TopKKernel = void (*)(const std::byte* from, std::byte* to,
                            TopKParams params);

struct TopKKernels {
  // For a k of one. Launched with RowShape() for a power of two, and the parts
  // as the grid's y.
  TopKKernel find_best;
  // The best of a row's runs of one. Launched likewise, with no parts.
  TopKKernel find_best_run;
  // Compares every pair, with one thread for each element.
  TopKKernel count_ranks;
  // A block for each part, with a thread for each kSortedPerThread of its
  // elements, and SharedTicketBytes().
  TopKKernel sort_parts;
  // Makes one run of each kMergedRuns, with a thread for each place in a run.
  TopKKernel merge_runs;
  // Makes one run of each two, with less work for each ticket. A block of
  // kMergingThreads makes kSortedPerThread for each, with SharedTicketBytes().
  TopKKernel merge_pairs;
};

TopKKernels TopKKernelsFor(DataType type);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_TOP_K_KERNEL_H_
