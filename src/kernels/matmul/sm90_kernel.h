// The 16-bit or TF32 product for compute capability 9.0. It is one kernel
// however k is split, and always adds in the same order.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_KERNEL_H_

#include <cuda.h>

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/image_windows.h"
#include "src/kernels/device/indexer.h"
#include "src/tensor/activation.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// How a product is shared out.
struct WarpgroupTiling {
  static constexpr int kWarpRows = 16;
  static constexpr int kGroupRows = 64;
  static constexpr int kMaxRows = 2 * kGroupRows;
  static constexpr int kWidths[] = {16, 32, 48, 64, 96, 128, 144, 192, 256};
  // A block walks along k in stages of this many 16-bit elements.
  static constexpr int kStageDepth = 64;
  static constexpr int kStageBytes = 2 * kStageDepth;
  static constexpr int kMaxSlots = 16;

  // Those that multiply. One more warp loads.
  constexpr int warps() const { return rows > kGroupRows ? 8 : 4; }
  constexpr int threads() const { return (warps() + 1) * kWarpSize; }
  // A b that is not transposed is loaded in panels of this many columns.
  constexpr int panel_columns() const {
    return columns % 64 == 0 ? 64 : columns % 32 == 0 ? 32 : 16;
  }

  // A multiple of kWarpRows.
  int rows;
  // One of kWidths, unless it is persistent.
  int columns;
  // The blocks of a cluster, which split k.
  int k_blocks;
  // How many stages shared memory holds.
  int slots;
  // For the kernel whose blocks stay for many tiles.
  bool is_persistent = false;
  // The blocks of a persistent cluster, 1 or 2. They take tiles that lie one
  // below the other, and each loads its part of b for all.
  int row_blocks = 1;
};

// A block's shared memory, in bytes. The slots' tiles of a come first.
struct WarpgroupSharedLayout {
  // Of sums: eight columns of two rows that lie eight apart.
  static constexpr int kPieceBytes = 64;

  int b_start;
  // The sums that this block finishes: for each block of the cluster and each
  // eight columns, a piece for each of `row_pairs`. Without a cluster they take
  // the place of the slots.
  int sums_start;
  int sums_pitch;
  int row_pairs;
  int bias_start;
  int barriers_start;
  int bytes;
};

struct WarpgroupMatMulParams {
  // In bytes, all multiples of 16.
  struct Matrix {
    int64_t start;
    int64_t pitch;
  };

  // Their boxes are a stage of the tile, or of one panel.
  CUtensorMap a;
  CUtensorMap b;
  Matrix bias;
  Matrix residual;
  Matrix output;
  // Each block brings its share of these bytes into the L2 cache.
  const std::byte* upcoming;
  int upcoming_bytes;
  int upcoming_share;
  int m;
  // A multiple of 8.
  int n;
  int stages;
  // In elements.
  int stage_depth;
  // Of each block of a cluster but the last, which has at least one.
  int block_stages;
  float alpha;
  DataType type;
  Activation activation;
  // Of `type`.
  bool has_bias;
  bool has_residual;
  // An fp32 output has an fp32 bias and residual instead.
  bool has_fp32_result;
  bool has_fp32_bias;
  bool has_fp32_residual;
  bool b_transposed;
  bool b_is_constant;
  // Only without a cluster or a residual, and for an fp32 output without a
  // bias or an activation.
  bool finishes_directly;
  int32_t* overflow;
  WarpgroupTiling tiling;
  WarpgroupSharedLayout shared;
  // If there are any images, `a` maps them, and these are its rows.
  ImageWindows windows;
};

// The grid is (k_blocks, tiles of m, tiles of n).
using WarpgroupMatMulKernel = void (*)(const std::byte* bias,
                                       const std::byte* residual,
                                       std::byte* output,
                                       WarpgroupMatMulParams params);

// Only a `mixed` one has an fp32 result or checks for overflow. That code slows
// a short kernel even where it is not run, so the activations of image models
// have kernels of their own too.
WarpgroupMatMulKernel WarpgroupMatMulKernelFor(int columns, bool mixed,
                                               Activation activation);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_KERNEL_H_
