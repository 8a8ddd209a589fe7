// Reduces each row, or each part of a row.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_REDUCE_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_REDUCE_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/tensor/data_type.h"
#include "src/tensor/reduction.h"

namespace graphlease::kernels {

// A block's x and y are powers of two. One counts the threads of a row and the
// other counts rows. The grid's y counts the parts of a row.
struct ReduceParams {
  enum Operand { kInput, kOutput, kOperands };

  Reduction reduction;
  // The input's, or its accumulator's.
  DataType output_type;
  // Whether x counts rows, which suits rows that lie side by side.
  bool rows_along_x;
  int64_t row_count;
  int64_t length;
  int64_t stride;
  int64_t part_length;
  int64_t output_part_stride;
  // What a mean divides by.
  int64_t divisor;
  // For the kernel on chunks: whether a chunk has one element of each of
  // several rows, and how far apart their results lie. If not, it is part of
  // one row.
  bool chunks_cross_rows;
  int64_t output_lane_stride;
  Indexer<kOperands> rows;
};

using ReduceKernel = void (*)(const std::byte* input, std::byte* output,
                              ReduceParams params);

ReduceKernel ReduceKernelFor(DataType input_type);

// For fp32, fp16, bf16 and bools. An element of its input is an aligned chunk,
// which for bools lies along a row.
ReduceKernel ChunkReduceKernelFor(DataType input_type);

constexpr DataType AccumulatorOf(DataType type) {
  if (type == DataType::kFloat64 || type == DataType::kUInt64) return type;
  return IsFloat(type) ? DataType::kFloat32 : DataType::kInt64;
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_REDUCE_KERNEL_H_
