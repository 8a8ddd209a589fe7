// Rotates the heads of many tokens, and writes them to tensors or caches.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_ROTARY_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_ROTARY_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/divisor.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// A thread takes two runs of a head's elements. Threads count runs, then the
// heads of all parts, then tokens, then the batch.
struct RotaryParams {
  static constexpr int kParts = 3;
  static constexpr int kLongRun = 8;

  // In bytes. In the sines and cosines, `head` leads to a pair's second member.
  struct Tensor {
    int64_t start;
    int64_t batch;
    int64_t head;
    int64_t token;
    int64_t element;
  };

  struct Part {
    Tensor in;
    Tensor out;
    // Among the heads of all parts.
    uint32_t first_head;
    // Zero if it is only moved.
    int pairs;
    // Of a cache. Without it, each token keeps its place.
    int64_t capacity;
    int32_t* overflow;
  };

  uint32_t threads;
  Divisor threads_per_head;
  Divisor heads;
  Divisor tokens;
  int size;
  bool turns_neighbours;
  DataType in_type;
  DataType out_type;
  DataType angle_type;
  DataType position_type;
  Tensor cos;
  Tensor sin;
  Tensor positions;
  int32_t* index_error;
  Part parts[kParts];
};

using RotaryKernel = void (*)(const std::byte* in0, const std::byte* in1,
                              const std::byte* in2, const std::byte* cos,
                              const std::byte* sin, const std::byte* positions,
                              std::byte* out0, std::byte* out1, std::byte* out2,
                              RotaryParams params);

// A run is one element, or kLongRun adjacent ones from a multiple of 16 bytes.
RotaryKernel RotaryKernelFor(int run);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_ROTARY_KERNEL_H_
