// The product of a few rows of 16-bit values with a matrix of 4-bit weights.
//
// A block keeps a group of rows in shared memory, and a team of its warps
// shares out k for a tile of columns.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_INT4_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_INT4_KERNEL_H_

#include <cstddef>

#include "src/kernels/matmul/gemv_kernel.h"
#include "src/tensor/data_type.h"
#include "src/tensor/step_limits.h"

namespace graphlease::kernels {

struct Int4ProductParams {
  static constexpr int kWarps = 8;
  // How much of k a warp multiplies at a time.
  static constexpr int kStep = 128;
  // The sums of each thread, and then for the norm two of each warp and row.
  static constexpr int kSumsBytes =
      kWarps * (32 * 4 + 2 * kMaxProductRows) * sizeof(float);

  // Less its `sums_bytes` and `warps_per_row`.
  RowProductParams product;
  // Of a block. The grid's y counts the groups.
  int group_rows;
  // While the rows are staged, each has 2^row_shift warps.
  int row_shift;
  // A team has 2^team_shift warps. Unless that is one, there is a team for each
  // tile.
  int team_shift;
  int steps;
  int warp_steps;
  int tiles;
};

using Int4ProductKernel = void (*)(const std::byte* a, const std::byte* scale,
                                   const std::byte* shift, const std::byte* b,
                                   const std::byte* b_scales,
                                   const std::byte* b_zeros,
                                   const std::byte* bias,
                                   const std::byte* residual, std::byte* output,
                                   Int4ProductParams params);

// For fp16 or bf16. All of `a`, `b`, `scale` and `shift` have aligned rows.
Int4ProductKernel Int4ProductKernelFor(DataType type, bool has_zeros);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_INT4_KERNEL_H_
