// Passes four neighbouring floats through a chain of operations, in registers.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_REQUANTIZE_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_REQUANTIZE_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/divisor.h"
#include "src/tensor/expression.h"

namespace graphlease::kernels {

struct RequantizeParams {
  static constexpr int kThreads = 128;
  static constexpr int kAxes = 4;
  static constexpr int kMaxLinks = 6;
  // The chain starts from kFirst.
  enum Operand : uint8_t { kFirst, kSecond, kOutput, kOperands };

  // kRound stands for clamp(round(x / constant), low, high) * constant.
  struct Link {
    Opcode opcode;
    bool takes_second;  // In place of the constant.
    float constant;
    float low;
    float high;
  };

  // In bytes. Axis 0 varies fastest, and counts groups of four.
  struct Tensor {
    int64_t start;
    int64_t strides[kAxes];
    bool has_quads;
  };

  uint32_t threads;
  Divisor extents[kAxes - 1];
  bool has_second;
  Tensor tensors[kOperands];
  int link_count;
  Link links[kMaxLinks];
};

using RequantizeKernel = void (*)(const std::byte* first,
                                  const std::byte* second, std::byte* output,
                                  RequantizeParams params);

RequantizeKernel GetRequantizeKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_REQUANTIZE_KERNEL_H_
