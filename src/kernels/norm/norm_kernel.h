// Normalizes each row of a sum of tensors.

#ifndef GRAPHLEASE_SRC_KERNELS_NORM_NORM_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_NORM_NORM_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/tensor/data_type.h"
#include "src/tensor/step_limits.h"

namespace graphlease::kernels {

struct NormParams {
  // The addends come first.
  enum Operand { kScale = kMaxNormAddends, kShift, kSum, kOutput, kOperands };

  struct Tensor {
    bool present;
    DataType type;
    // Along a row.
    int64_t stride;
    int32_t* overflow;  // For the two that are written.
  };

  // For an addend that is picked from a table, `rows` locates its index.
  struct Table {
    bool present;
    DataType index_type;
    int64_t start;
    int64_t entries;
    int64_t entry_stride;
  };

  int64_t row_count;
  int64_t width;
  float inverse_width;
  float epsilon;
  bool subtract_mean;
  bool has_tables;
  int32_t* index_error;
  Tensor tensors[kOperands];
  Table tables[kMaxNormAddends];
  Indexer<kOperands> rows;
};

// Launch either with RowShape().
using NormKernel = void (*)(const std::byte* values0, const std::byte* values1,
                            const std::byte* values2, const std::byte* values3,
                            const std::byte* indices0,
                            const std::byte* indices1,
                            const std::byte* indices2,
                            const std::byte* indices3, const std::byte* scale,
                            const std::byte* shift, std::byte* sum,
                            std::byte* output, NormParams params);

// One quad for each thread answers soonest, and many move the most bytes.
inline constexpr int kManyQuads = 4;

constexpr int MaxQuadNormThreads(int quads_per_thread) {
  return quads_per_thread == 1 ? kMaxBlockThreads : kMaxBlockThreads / 2;
}

// Reads everything once. Every row must consist of aligned quads, and have a
// thread for each 1 or kManyQuads of them.
NormKernel QuadNormKernel(int quads_per_thread);

// Takes any width and strides, and reads the addends three times.
NormKernel GeneralNormKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_NORM_NORM_KERNEL_H_
