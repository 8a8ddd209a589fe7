// Builds a mask from comparisons of positions, as exporters do for causal and
// windowed attention. Each element is one of two values, and a truth table over
// a few tests says which.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_COMPARISONS_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_COMPARISONS_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::kernels {

// A thread takes one column of kRows rows. The grid's x counts the blocks of
// rows in one matrix after another, and its y takes turns at the columns.
struct ComparisonParams {
  static constexpr int kThreads = 128;
  static constexpr int kRows = 16;
  static constexpr int kMaxTests = 6;
  static constexpr int kOutput = kMaxExpressionInputs;

  // An int64 or a bool of that input, or without one the constant.
  struct Value {
    int input = -1;
    int64_t constant = 0;
  };

  // a - b, or a + b if it `adds`, or the magnitude of that.
  struct Side {
    Value a;
    Value b;
    bool adds = false;
    bool is_absolute = false;
  };

  struct Test {
    Opcode opcode = Opcode::kEqual;  // Or kLess, or kLessOrEqual.
    Side left;
    Side right;
  };

  // In bytes.
  struct Matrix {
    int64_t row_stride;
    int64_t column_stride;
    bool is_bool;
  };

  int rows;
  int columns;
  int row_blocks;
  int test_count;
  Test tests[kMaxTests];
  // Has a bit for each number whose bit i is the result of test i. The time
  // grows with the bits that are set.
  uint64_t truth;
  // For a bit of zero, and for one.
  float values[2];
  DataType output_type;
  Matrix matrices[kOutput + 1];
  Indexer<kOutput + 1> batch;
};

using ComparisonKernel = void (*)(const std::byte*, const std::byte*,
                                  const std::byte*, const std::byte*,
                                  const std::byte*, const std::byte*,
                                  std::byte* output, ComparisonParams params);
ComparisonKernel GetComparisonKernel();

// A padding mask: each element of one input, an int64 or a bool, chooses one of
// two values by whether it equals a constant. The output is dense and floating.
// The code is short enough to arrive at once, which an interpreter's is not.
struct PaddingMaskParams {
  int count;
  bool is_bool;
  DataType output_type;
  // In bytes.
  int64_t input_start;
  int64_t output_start;
  int64_t constant;
  // For an element that differs, and for one that is equal.
  float values[2];
};

// Launch it with a thread for each element.
using PaddingMaskKernel = void (*)(const std::byte* input, std::byte* output,
                                   PaddingMaskParams params);
PaddingMaskKernel GetPaddingMaskKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_COMPARISONS_KERNEL_H_
