#include "src/kernels/elementwise/transpose_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

constexpr int kTile = TransposeParams::kTile;
constexpr int kRowsAtOnce = TransposeParams::kThreads / kTile;
constexpr int kTurns = kTile / kRowsAtOnce;

template <typename Bits>
__global__ void __launch_bounds__(TransposeParams::kThreads)
    TransposeTiles(const std::byte* from, std::byte* to,
                   const __grid_constant__ TransposeParams params) {
  constexpr int kSize = sizeof(Bits);
  // The padding spreads a column over the banks.
  __shared__ Bits tile[kTile][kTile + (kSize < 4 ? 4 / kSize : 1)];
  int64_t matrix = blockIdx.x;
  const int64_t column =
      kTile * TakeRemainder(matrix, (params.columns + kTile - 1) / kTile);
  const int64_t row =
      kTile * TakeRemainder(matrix, (params.rows + kTile - 1) / kTile);
  const int rows = static_cast<int>(min(params.rows - row, int64_t{kTile}));
  const int columns =
      static_cast<int>(min(params.columns - column, int64_t{kTile}));
  int64_t offsets[TransposeParams::kOperands];
  Locate(params.matrices, matrix, offsets);
  const int x = threadIdx.x % kTile;
  const int y = threadIdx.x / kTile;
  const int64_t from_pitch = params.pitches[TransposeParams::kFrom];
  const int64_t to_pitch = params.pitches[TransposeParams::kTo];
  from += offsets[TransposeParams::kFrom] + (row + y) * from_pitch +
          (column + x) * kSize;
  to += offsets[TransposeParams::kTo] + (column + y) * to_pitch +
        (row + x) * kSize;
  AwaitPredecessor();

  const int rows_left = x < columns ? rows - y : 0;
  Bits values[kTurns] = {};
#pragma unroll
  for (int i = 0; i < kTurns; ++i, from += kRowsAtOnce * from_pitch) {
    if (i * kRowsAtOnce < rows_left) values[i] = At<Bits>(from);
  }
#pragma unroll
  for (int i = 0; i < kTurns; ++i) tile[y + i * kRowsAtOnce][x] = values[i];
  __syncthreads();

  const int columns_left = x < rows ? columns - y : 0;
#pragma unroll
  for (int i = 0; i < kTurns; ++i) values[i] = tile[x][y + i * kRowsAtOnce];
#pragma unroll
  for (int i = 0; i < kTurns; ++i, to += kRowsAtOnce * to_pitch) {
    if (i * kRowsAtOnce < columns_left) At<Bits>(to) = values[i];
  }
}

}  // namespace

TransposeKernel TransposeKernelFor(int element_bytes) {
  switch (element_bytes) {
    case 8:
      return TransposeTiles<uint64_t>;
    case 4:
      return TransposeTiles<uint32_t>;
    case 2:
      return TransposeTiles<uint16_t>;
    default:
      return TransposeTiles<uint8_t>;
  }
}

}  // namespace graphlease::kernels
