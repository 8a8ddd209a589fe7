// Unpacks quantized rows. A thread takes kDequantizedElements of a row.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_DEQUANTIZE_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_DEQUANTIZE_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/matmul/packing_params.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

inline constexpr int kDequantizedElements = 8;

// Launched with FlatShape(threads).
struct DequantizeParams {
  int64_t threads;
  int64_t threads_per_row;
  int64_t row_length;
  int64_t input_start;
  int64_t input_stride;
  int64_t output_start;
  int64_t output_stride;
  // Whether a thread's elements are whole, and aligned to 16 bytes.
  bool in_chunks;
  PackingParams packing;
};

using DequantizeKernel = void (*)(const std::byte* input,
                                  const std::byte* scales,
                                  const std::byte* zeros, std::byte* output,
                                  DequantizeParams params);

DequantizeKernel DequantizeKernelFor(DataType type);

// For 4 bits, fp16 or bf16, no floating zeros, and rows of whole words that
// unpack into whole chunks. A row has a warp.
DequantizeKernel DequantizeInt4KernelFor(DataType type);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_DEQUANTIZE_KERNEL_H_
