// The 16-bit product for compute capability 9.0 whose blocks stay for many
// tiles, so that one tile's loads and epilogue overlap another's main loop.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_PERSISTENT_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_PERSISTENT_KERNEL_H_

#include <cuda.h>

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/divisor.h"
#include "src/kernels/device/image_windows.h"
#include "src/kernels/matmul/sm90_kernel.h"
#include "src/tensor/activation.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// What the epilogue writes.
enum class Ending : uint8_t {
  kSixteenBits,
  kFp32,
  // In 16 bits, the activated left half of a tile's columns times the right.
  kGated,
};

// One warpgroup holds all of its sums.
struct PersistentTile {
  constexpr bool Takes(Ending ending) const {
    return ending == Ending::kSixteenBits ||
           (ending == Ending::kGated ? columns % 64 == 0 : columns >= 128);
  }
  // The warpgroups that multiply, as many as have room for their registers.
  constexpr int groups() const { return rows * columns <= 64 * 128 ? 3 : 2; }
  constexpr int warps() const { return 4 * groups(); }
  // One more warpgroup loads.
  constexpr int threads() const { return (warps() + 4) * kWarpSize; }

  int rows;
  int columns;
};

inline constexpr PersistentTile kPersistentTiles[] = {
    {64, 64},   {64, 128},  {64, 256}, {128, 64},
    {128, 128}, {128, 160}, {128, 192}};

struct PersistentMatMulParams {
  using Matrix = WarpgroupMatMulParams::Matrix;

  // A warp passes its rows through shared memory in panels of this size.
  static constexpr int kPanelRowBytes = 128;
  static constexpr int kPanelBytes =
      WarpgroupTiling::kWarpRows * kPanelRowBytes;
  // How many panels of the residual it fetches ahead.
  static constexpr int kResidualPanels = 3;
  static constexpr int kBarrierBytes = 8 * (2 * WarpgroupTiling::kMaxSlots + 3);

  // Its box is a stage of the tile.
  CUtensorMap a;
  // Its box is a stage of `b_box_columns`, which are half of the tile's if b is
  // transposed, and else one panel's. In a pair, a panel's is half as deep.
  CUtensorMap b;
  Matrix bias;
  Matrix scale;
  Matrix residual;
  Matrix output;
  // Each block brings its share of these bytes into the L2 cache.
  const std::byte* upcoming;
  int upcoming_bytes;
  int upcoming_share;
  int m;
  // Of the output. A multiple of 8.
  int n;
  // What the two halves of a tile's columns add to its first output column.
  int half_starts[2];
  int stages;
  // The quotient and the remainder of `stages` by the slots.
  int laps;
  int slots_past_laps;
  // How many times the tiles of a cluster fit the output.
  int row_steps;
  int column_steps;
  // Of a band of rows, in steps.
  Divisor band_steps;
  Divisor band_height;
  Divisor last_band_height;
  int b_box_columns;
  // Those that a block starts for each stage.
  int b_copies;
  float alpha;
  DataType type;
  Activation activation;
  // All three have the output's type.
  bool has_bias;
  bool has_scale;
  bool has_residual;
  bool adds_residual_last;
  bool b_transposed;
  bool b_is_constant;
  int32_t* overflow;
  WarpgroupTiling tiling;
  // Shared memory holds the slots, each with a and then b, and after them each
  // warp's panels, each warp's bias and scale, and the barriers.
  int slot_bytes;
  int panels_start;
  int warp_panels_bytes;
  int vectors_start;
  int warp_vectors_bytes;
  int barriers_start;
  // If there are any images, `a` maps them, and these are its rows.
  ImageWindows windows;
};

// The grid has one dimension, and no more clusters than steps.
using PersistentMatMulKernel = void (*)(const std::byte* bias,
                                        const std::byte* scale,
                                        const std::byte* residual,
                                        std::byte* output,
                                        PersistentMatMulParams params);

// `tile` is one of kPersistentTiles, and takes the ending.
PersistentMatMulKernel PersistentMatMulKernelFor(PersistentTile tile,
                                                 Ending ending);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_PERSISTENT_KERNEL_H_
