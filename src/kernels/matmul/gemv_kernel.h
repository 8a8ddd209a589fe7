// The product of a few rows with a constant matrix. A block takes a narrow tile
// of columns, and its warps share out k.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/matmul/packing_params.h"
#include "src/tensor/data_type.h"
#include "src/tensor/step_limits.h"

namespace graphlease::kernels {

// How the matrix is read. All but kElements need every operand aligned.
enum class WeightAccess : uint8_t {
  kDownColumns,  // 16 bytes of a column at a time.
  kAlongRows,    // Two elements of a row at a time.
  kElements,
  kPacked,  // Sixteen integers of a column at a time.
};

struct RowProductParams {
  // How much of k a warp multiplies at a time, and how much it holds.
  static constexpr int kStepBytes = 64;
  static constexpr int kShareBytes = 256;
  static constexpr int kMaxWarps = 16;
  // How much of a row a thread normalizes at a time.
  static constexpr int kHeldElements = 4;
  // A tile has this many pairs of columns: neighbours, or a gate and the column
  // that it multiplies.
  static constexpr int kTilePairs = 8;
  // In shared memory, each element of a tile has a sum from each warp, padded.
  static constexpr int kSumsBytes = (kMaxWarps + 4) * sizeof(float);

  // In bytes. A vector has only a start, and an absent operand is not present.
  struct Operand {
    int64_t start;
    int64_t row_stride;
    DataType type;
    bool present;
  };

  Operand a;
  Operand scale;
  Operand shift;
  Operand b;
  Operand bias;
  Operand residual;
  Operand output;
  int64_t b_column_stride;
  // For the normalized rows, and for the output.
  int32_t* norm_overflow;
  int32_t* overflow;
  int m;
  int k;
  // Pair p is the columns p * pair_step + pair_starts[i] below `columns`.
  int pairs;
  int pair_step;
  int pair_starts[2];
  int columns;
  float alpha;
  Activation activation;
  bool gated;

  bool normalizes;
  bool subtract_mean;
  float epsilon;
  float inverse_k;
  int warps_per_row;

  // Shared memory has the sums of one tile, or of two if the kernel loops, and
  // then these, in bytes.
  int sums_bytes;
  int scale_start;
  int shift_start;
  int rows_start;
  int rows_pitch;
  PackingParams packing;
};

// A block has a warp for every two rows, or for each if it normalizes. The
// blocks take the tiles in turn.
using RowProductKernel = void (*)(const std::byte* a, const std::byte* scale,
                                  const std::byte* shift, const std::byte* b,
                                  const std::byte* b_scales,
                                  const std::byte* b_zeros,
                                  const std::byte* bias,
                                  const std::byte* residual, std::byte* output,
                                  RowProductParams params);

// One that does not loop answers sooner. It needs a block for each tile, warps
// that hold all of k, an access other than kElements, and if it normalizes, a
// thread for every kHeldElements of the rows.
RowProductKernel RowProductKernelFor(DataType type, WeightAccess access,
                                     bool loops);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_KERNEL_H_
