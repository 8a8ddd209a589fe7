// The tensor-core product for small and medium problems. It is one kernel
// however k is split, and always adds in the same order.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/tensor/activation.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// How a product is shared out. All but `slots` are powers of two.
struct MatMulTiling {
  static constexpr int kWarpColumns = 32;
  // How much of k a warp multiplies at a time.
  static constexpr int kStepBytes = 64;
  static constexpr int kMaxWarps = 8;
  static constexpr int kMaxSlots = 8;

  constexpr int rows() const { return row_warps * warp_rows; }
  constexpr int columns() const { return column_warps * kWarpColumns; }
  constexpr int threads() const {
    return row_warps * column_warps * k_warps * kWarpSize;
  }

  // 16 or 32.
  int warp_rows;
  // A block's warps.
  int row_warps;
  int column_warps;
  int k_warps;
  // The blocks of a cluster, which split k. One before compute capability 9.0.
  int k_blocks;
  // A block walks along k in stages of this size, at least a step for each of
  // `k_warps`, and keeps `slots` of them in shared memory.
  int stage_bytes;
  int slots;
};

// A block's shared memory, in bytes: the slots, each a tile of a and then one
// of b, and after them the partial sums that this block finishes.
struct MatMulSharedLayout {
  int a_pitch;
  int b_pitch;
  int b_start;
  int slot_bytes;
  int sums_start;
  int sums_pitch;
  // From one warp's share of k to the next.
  int sums_stride;
  int bytes;
};

struct TiledMatMulParams {
  // In bytes. `pitch` leads from one run of adjacent elements to the next.
  struct Matrix {
    int64_t start;
    int64_t pitch;
    int64_t batch_stride;
  };

  Matrix a;
  Matrix b;
  Matrix bias;
  Matrix residual;
  Matrix output;
  int m;
  int n;
  int k;
  // The part of k that each block of a cluster takes: whole stages.
  int block_k;
  float alpha;
  Activation activation;
  bool has_bias;
  bool has_residual;
  bool b_is_constant;
  // Whether bias, residual and output can be accessed four elements at a time.
  bool whole_quads;
  // Whether those three are fp32, whatever the type of a and b.
  bool has_fp32_result;
  int32_t* overflow;
  MatMulTiling tiling;
  MatMulSharedLayout shared;
};

// The grid is (tiles of n * k_blocks, tiles of m, batch). The rows of a, and
// the rows or columns of b, start at multiples of 16 bytes.
using TiledMatMulKernel = void (*)(const std::byte* a, const std::byte* b,
                                   const std::byte* bias,
                                   const std::byte* residual, std::byte* output,
                                   TiledMatMulParams params);

// With `b_transposed`, the elements of a column of b are adjacent.
TiledMatMulKernel TiledMatMulKernelFor(DataType type, bool allow_tf32,
                                       bool b_transposed, int warp_rows);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_KERNEL_H_
