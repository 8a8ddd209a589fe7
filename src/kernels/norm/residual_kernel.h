// The norm between the layers of a 16-bit model: of one or two tensors and a
// bias, with constant parameters. It reads those while earlier kernels still
// run, and leaves one round of loads for afterwards.

#ifndef GRAPHLEASE_SRC_KERNELS_NORM_RESIDUAL_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_NORM_RESIDUAL_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/tensor/data_type.h"

namespace graphlease::kernels {

struct ResidualNormParams {
  // A thread takes this many adjacent elements at a time.
  static constexpr int kChunkElements = 8;
  static constexpr int kMaxThreadChunks = 4;
  static constexpr int kMaxThreads = 256;

  // In bytes, all multiples of 16. The constants have no pitch.
  struct Rows {
    bool present;
    int64_t start;
    int64_t pitch;
  };

  int64_t row_count;
  int row_chunks;
  float inverse_width;
  float epsilon;
  bool subtract_mean;
  Rows first;
  Rows second;
  Rows bias;
  Rows scale;
  Rows shift;
  Rows sum;
  Rows output;
  int32_t* sum_overflow;
  int32_t* overflow;
};

// Launch it with RowShape(), and a thread for each `thread_chunks` of a row.
using ResidualNormKernel = void (*)(
    const std::byte* first, const std::byte* second, const std::byte* bias,
    const std::byte* scale, const std::byte* shift, std::byte* sum,
    std::byte* output, ResidualNormParams params);

// Which tensors are fp32 and not of the output's type. Each includes the last.
enum class Fp32Operands : uint8_t { kNone, kConstants, kFirst, kSecondAndSum };

// With kNone, it does not check for overflow. The kernel for `many_rows` reads
// its constants only when it needs them, which leaves registers for more rows
// in flight. It takes 3 or 4 `thread_chunks`.
ResidualNormKernel ResidualNormKernelFor(DataType type, Fp32Operands wide,
                                         int thread_chunks, bool many_rows);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_NORM_RESIDUAL_KERNEL_H_
