// A GEMM on the int8 tensor cores. It multiplies the bytes as they are, and
// corrects for the zero points with the sums of the operands' rows.

#ifndef GRAPHLEASE_SRC_KERNELS_QUANTIZED_PRODUCT_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_QUANTIZED_PRODUCT_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/divisor.h"
#include "src/tensor/activation.h"

namespace graphlease::kernels {

// Up to three axes that are counted as one, the innermost first.
struct JoinedAxes {
  Divisor extents[2];
  int64_t strides[3];
};

// Starts and strides are in bytes, here and below.
struct IntegerOperand {
  int64_t start;
  int64_t batch_stride;
  JoinedAxes rows;
  JoinedAxes terms;
  uint32_t row_count;
  bool is_unsigned;
  // Every 16 terms are 16 aligned bytes.
  bool in_chunks;
  int64_t zero_start;
  int64_t zero_strides[2];
};

struct ColumnVector {
  bool exists;
  int64_t start;
  int64_t stride;
};

// Launched with one block for each tile of each matrix.
struct IntegerProductParams {
  IntegerOperand a;
  IntegerOperand b;
  bool b_is_constant;
  uint32_t term_count;
  Divisor column_tiles;
  Divisor row_tiles;
  ColumnVector scale;
  ColumnVector other_scale;
  ColumnVector bias;
  Activation activation;
  int64_t output_start;
  // Neighbouring columns can be stored together.
  bool stores_pairs;
};

struct IntegerProductKernel {
  void (*function)(const std::byte* a, const std::byte* b,
                   const std::byte* a_zero, const std::byte* b_zero,
                   const std::byte* scale, const std::byte* other_scale,
                   const std::byte* bias, std::byte* output,
                   IntegerProductParams params);
  int tile;  // Its rows, and its columns.
  int threads;
};

IntegerProductKernel SmallIntegerProductKernel();
IntegerProductKernel LargeIntegerProductKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_QUANTIZED_PRODUCT_KERNEL_H_
