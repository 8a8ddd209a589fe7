#include "src/kernels/matmul/sm80_kernel.h"

#include "src/kernels/matmul/sm80_block.cuh"

namespace graphlease::kernels {
namespace {

template <MmaMode kMode, bool kTransposedB, int kWarpRows>
__global__ void __launch_bounds__(MatMulTiling::kMaxWarps* kWarpSize, 2)
    MultiplyTiles(const std::byte* a, const std::byte* b, const std::byte* bias,
                  const std::byte* residual, std::byte* output,
                  const __grid_constant__ TiledMatMulParams params) {
  const auto copier_of_a = [&](const MatMulTile& tile, int first_byte,
                               int bytes) {
    return StageCopier<true>(
        a + RunOffset(params.a, tile.first_row) + first_byte, params.a.pitch, 0,
        tile.rows, params.tiling.stage_bytes, tile.rows, bytes);
  };
  MultiplyBlock<kMode, kTransposedB, kWarpRows>(copier_of_a, b, bias, residual,
                                                output, params);
}

template <MmaMode kMode>
TiledMatMulKernel KernelOf(bool b_transposed, int warp_rows) {
  if (warp_rows == 16) {
    return b_transposed ? MultiplyTiles<kMode, true, 16>
                        : MultiplyTiles<kMode, false, 16>;
  }
  return b_transposed ? MultiplyTiles<kMode, true, 32>
                      : MultiplyTiles<kMode, false, 32>;
}

}  // namespace

TiledMatMulKernel TiledMatMulKernelFor(DataType type, bool allow_tf32,
                                       bool b_transposed, int warp_rows) {
  if (type == DataType::kFloat16)
    return KernelOf<MmaMode::kFloat16>(b_transposed, warp_rows);
  if (type == DataType::kBFloat16)
    return KernelOf<MmaMode::kBFloat16>(b_transposed, warp_rows);
  return allow_tf32 ? KernelOf<MmaMode::kTf32>(b_transposed, warp_rows)
                    : KernelOf<MmaMode::kSplitTf32>(b_transposed, warp_rows);
}

}  // namespace graphlease::kernels
