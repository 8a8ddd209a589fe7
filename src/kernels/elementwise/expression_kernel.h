// Interprets an expression for each element.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_EXPRESSION_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_EXPRESSION_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::kernels {

// Values live in slots of shared memory: first the inputs, then the result of
// each step.
struct Program {
  struct Step {
    // kInput converts a slot as kCast does, but never rounds to 16 bits.
    Opcode opcode;
    DataType type;
    // Of the first operand.
    DataType operand_type;
    uint8_t slots[3];
    // The member that `type` calls for.
    union {
      double real;
      int64_t integer;
    } constant;
  };

  int input_count;
  int step_count;
  int result_slot;
  DataType result_type;
  Step steps[kMaxExpressionLength];
};

struct ExpressionParams {
  // The inputs come before it.
  static constexpr int kOutput = kMaxExpressionInputs;
  static constexpr int kOperands = kOutput + 1;

  struct Operand {
    DataType type;
    // Whether each four elements along a row are a float type's aligned quad.
    bool quads;
    // Along a row.
    int64_t stride;
  };

  // Of each block. Any more only run the program on zeros, without waiting for
  // earlier work, so that its steps and their code are cached for the others.
  unsigned block_threads;
  int64_t threads;
  int64_t threads_per_row;
  int64_t row_length;
  int32_t* overflow;
  Operand operands[kOperands];
  Program program;
  Indexer<kOperands> rows;
};

static_assert(kMaxExpressionInputs == 6, "the kernels take each input by name");

struct ExpressionKernel {
  void (*function)(const std::byte*, const std::byte*, const std::byte*,
                   const std::byte*, const std::byte*, const std::byte*,
                   std::byte* output, ExpressionParams params);
  int elements_per_thread;
  // The shared memory that each thread needs for each slot.
  int slot_bytes;
};

// For programs whose every type is fp32, fp16, bf16 or bool.
ExpressionKernel FloatExpressionKernel();

// For any program.
ExpressionKernel GeneralExpressionKernel();
// The same for large tensors. Its blocks have exactly so many threads.
inline constexpr int kLargeGeneralThreads = 128;
ExpressionKernel LargeGeneralExpressionKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_EXPRESSION_KERNEL_H_
