// The first norm of a 16-bit model: of a sum of embeddings, each looked up in a
// table or broadcast along the batch. All tensors have one type.

#ifndef GRAPHLEASE_SRC_KERNELS_NORM_EMBEDDING_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_NORM_EMBEDDING_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/divisor.h"
#include "src/kernels/norm/norm_kernel.h"
#include "src/kernels/norm/residual_kernel.h"
#include "src/tensor/data_type.h"
#include "src/tensor/step_limits.h"

namespace graphlease::kernels {

struct EmbeddingNormParams {
  static constexpr int kThreadChunks = 3;

  // Where a token's row is, or with a table its index. In bytes.
  struct Addend {
    int64_t start;
    int64_t sequence_stride;
    int64_t token_stride;
    NormParams::Table table;
  };

  // It has no `first`, `second` or `bias`, and fewer than 2^31 rows.
  ResidualNormParams rows;
  // In a sequence.
  Divisor tokens;
  int addend_count;
  Addend addends[kMaxNormAddends];
  int32_t* index_error;
};

// Launch it with RowShape(), and a thread for each kThreadChunks of a row.
using EmbeddingNormKernel =
    void (*)(const std::byte* values0, const std::byte* values1,
             const std::byte* values2, const std::byte* values3,
             const std::byte* indices0, const std::byte* indices1,
             const std::byte* indices2, const std::byte* indices3,
             const std::byte* scale, const std::byte* shift, std::byte* sum,
             std::byte* output, EmbeddingNormParams params);

// It does not check for overflow.
EmbeddingNormKernel EmbeddingNormKernelFor(DataType type);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_NORM_EMBEDDING_KERNEL_H_
