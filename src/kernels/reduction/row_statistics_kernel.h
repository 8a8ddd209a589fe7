// What a norm or a softmax needs to know of each long row.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_ROW_STATISTICS_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_ROW_STATISTICS_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// Each gives a row an offset to subtract, and a factor.
enum class Statistic : uint8_t {
  kLayerNorm,  // The mean, and the inverse of the deviation.
  kRmsNorm,    // Zero, and the inverse of the root mean square.
  kSoftmax,    // The largest, and the inverse of the exponentials' sum.
};

struct RowStatisticsParams {
  static constexpr int kThreads = 256;
  // The most that a part's summary takes in scratch.
  static constexpr int kSummaryFloats = 3;

  Statistic statistic;
  float epsilon;
  int64_t length;
  int64_t stride;
  // Of each row, and the elements of each.
  int64_t parts;
  int64_t span;
  Indexer<1> rows;
};

using RowStatisticsKernel = void (*)(const std::byte* from, std::byte* to,
                                     RowStatisticsParams params);

// The results are a dense fp32 [rows, 2].
struct RowStatisticsKernels {
  // The grid is rows by parts. It writes summaries, or for one part results.
  RowStatisticsKernel summarize;
  // A block for each row makes results of summaries.
  RowStatisticsKernel merge;
};

// With `in_chunks`, every part consists of aligned chunks.
RowStatisticsKernels RowStatisticsKernelsFor(Statistic statistic, DataType type,
                                             bool in_chunks);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_ROW_STATISTICS_KERNEL_H_
