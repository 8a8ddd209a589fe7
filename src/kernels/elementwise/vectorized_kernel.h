// The expression kernel for large tensors of fp32, fp16, bf16 and bool.
//
// A thread copies its elements of every input to shared memory, all at once and
// as they are. It then runs the program on an accumulator in registers, so that
// many elements share the cost of decoding a step.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_VECTORIZED_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_VECTORIZED_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/divisor.h"
#include "src/kernels/device/indexer.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::kernels {

struct VectorizedParams {
  static constexpr int kThreads = 128;
  // Of a thread. They fill one chunk for each byte of an element.
  static constexpr int kElements = kChunkBytes;
  static constexpr int kBlockElements = kThreads * kElements;

  // Each has its own axes, merged as far as its strides allow.
  struct Tensor {
    // In bytes.
    int64_t start;
    uint8_t element_bytes;
    // How many elements one access moves: 1, 4, or 8 of two bytes.
    uint8_t width;
    // Whether no four elements that start at a multiple of four leave axis 0.
    bool has_whole_quads;
    bool is_broadcast;
    // The first of the thread's chunks of shared memory that hold it.
    uint8_t chunk;
    // At least one.
    int rank;
    // Axis 0 varies fastest. Strides count elements.
    struct {
      Divisor extent;
      int32_t stride;
    } axes[kMaxAxes];
  };

  struct Source {
    enum Kind : uint8_t { kAccumulator, kConstant, kShared };

    Kind kind;
    DataType type;
    uint8_t chunk;
    float constant;
  };

  struct Step {
    Opcode opcode;
    DataType type;
    // Makes kSigmoid SiLU.
    bool times_operand;
    // Whether the result also goes to shared memory, as fp32.
    bool is_kept;
    uint8_t chunk;
    Source sources[3];
  };

  uint32_t count;
  // How many adjacent elements a thread has: 4 or 8.
  int run;
  int input_count;
  // With none, the only input's bytes are copied.
  int step_count;
  DataType output_type;
  int32_t* overflow;
  Tensor inputs[kMaxExpressionInputs];
  Tensor output;
  Step steps[kMaxExpressionLength + 1];
};

using VectorizedKernel = void (*)(const std::byte*, const std::byte*,
                                  const std::byte*, const std::byte*,
                                  const std::byte*, const std::byte*,
                                  std::byte* output, VectorizedParams params);

VectorizedKernel VectorizedExpressionKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_VECTORIZED_KERNEL_H_
