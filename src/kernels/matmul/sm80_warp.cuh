// One warp's part of a tiled product: kRows x 32 sums over its share of k.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_WARP_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_WARP_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/matmul/sm80_kernel.h"

namespace graphlease::kernels {

// A tile in shared memory has no padding, which would slow the copies into it.
// Instead the 16-byte chunks of each run change places, by an exclusive or of
// their offset with this, so that a warp's loads still reach all banks.
template <bool kInterleaved>
__device__ int Swizzle(int run, int run_bytes) {
  if (kInterleaved) return (run & 3) * 32;
  return (run_bytes < 128 ? run >> 1 & 3 : run & 7) * 16;
}

template <MmaMode kMode, bool kTransposedB, int kRows>
class MatMulWarp {
 public:
  static constexpr int kElementBytes = SizeOf(ElementTypeOf(kMode));
  // Groups of 8 rows; a lane holds sums of row lane / 4 of each.
  static constexpr int kRowGroups = kRows / 8;
  // ldmatrix cannot transpose floats. Giving fragment j the columns 4g + j lets
  // one plain load serve all four.
  static constexpr bool kInterleaved = !kTransposedB && kElementBytes == 4;

  // Rows and columns count from the block's tile, which holds `tile_rows` rows.
  __device__ MatMulWarp(const MatMulSharedLayout& shared, int first_row,
                        int first_column, int tile_rows)
      : b_pitch_(shared.b_pitch) {
    const int lane = threadIdx.x % kWarpSize;
    // Rows past the last repeat it, so that a vector needs room for one row.
#pragma unroll
    for (int i = 0; i < kFragments; ++i) {
      const int row = min(first_row + 16 * i + lane % 16, tile_rows - 1);
      a_offsets_[i] = Place<false>(row, shared.a_pitch, lane / 16 * 16);
    }
    b_offset_ = shared.b_start;
    if constexpr (kTransposedB) {
      b_offset_ += Place<false>(first_column + lane / 16 * 8 + lane % 8,
                                b_pitch_, lane / 8 % 2 * 16);
    } else if constexpr (kInterleaved) {
      b_offset_ +=
          Place<true>(lane % 4, b_pitch_, (first_column + lane / 4 * 4) * 4);
    } else {
      b_offset_ +=
          Place<false>(lane % 16, b_pitch_, (first_column + lane / 16 * 8) * 2);
    }
  }

  // Adds the step that starts `byte` bytes along k in the slot.
  __device__ void AddStep(const std::byte* slot, int byte) {
    uint32_t a[kSlices][kFragments][4];
    uint32_t b[kSlices][2][4];
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const int along = byte + slice * kSliceBytes;
#pragma unroll
      for (int i = 0; i < kFragments; ++i)
        LoadMatrices(slot + (a_offsets_[i] ^ along), a[slice][i]);
      LoadB(slot, along, b[slice]);
    }
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
#pragma unroll
      for (int i = 0; i < kFragments; ++i) {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const uint32_t* words = &b[slice][j / 2][j % 2 * 2];
          Add(a[slice][i], words[0], words[1], i, j);
        }
      }
    }
  }

  // Writes this lane's sums of a group to the warp's 32 floats of their row.
  __device__ void StoreSums(int group, std::byte* row) const {
    const int t = threadIdx.x % 4;
    const int i = group / 2;
    const int first = group % 2 * 2;
    if constexpr (kInterleaved) {
#pragma unroll
      for (int c = 0; c < 2; ++c) {
        At<Quad>(row + 32 * t + 16 * c) = {
            Sum(i, 0, first + c), Sum(i, 1, first + c), Sum(i, 2, first + c),
            Sum(i, 3, first + c)};
      }
    } else {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        At<float2>(row + 32 * j + 8 * t) = {Sum(i, j, first),
                                            Sum(i, j, first + 1)};
      }
    }
  }

 private:
  static constexpr int kFragments = kRows / 16;
  // What one instruction takes of k.
  static constexpr int kSliceBytes = 32;
  static constexpr int kSlices = MatMulTiling::kStepBytes / kSliceBytes;

  template <bool kInterleavedTile>
  __device__ static int Place(int run, int run_bytes, int byte) {
    return run * run_bytes + (byte ^ Swizzle<kInterleavedTile>(run, run_bytes));
  }

  // Fragment j is words[j / 2][j % 2 * 2] and the word after it.
  __device__ void LoadB(const std::byte* slot, int along,
                        uint32_t (&words)[2][4]) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if constexpr (kTransposedB) {
        LoadMatrices(slot + (b_offset_ ^ along) + 16 * half * b_pitch_,
                     words[half]);
      } else if constexpr (kInterleaved) {
        const auto row = At<Packed<uint32_t, 4>>(
            slot + b_offset_ + (along / 4 + 4 * half) * b_pitch_);
#pragma unroll
        for (int j = 0; j < 4; ++j) words[j / 2][j % 2 * 2 + half] = row[j];
      } else {
        LoadTransposedMatrices(
            slot + (b_offset_ ^ 32 * half) + along / 2 * b_pitch_, words[half]);
      }
    }
  }

  __device__ void Add(const uint32_t (&a)[4], uint32_t b0, uint32_t b1, int i,
                      int j) {
    if constexpr (kMode == MmaMode::kSplitTf32) {
      // Tensor cores truncate as they accumulate, which only the small terms
      // can afford.
      float product[4] = {};
      MultiplySplit(a, b0, b1, product, corrections_[i][j]);
#pragma unroll
      for (int c = 0; c < 4; ++c) sums_[i][j][c] += product[c];
    } else {
      Multiply<kMode>(a, b0, b1, sums_[i][j]);
    }
  }

  __device__ float Sum(int i, int j, int c) const {
    const float sum = sums_[i][j][c];
    return kMode == MmaMode::kSplitTf32 ? Corrected(sum, corrections_[i][j][c])
                                        : sum;
  }

  const int b_pitch_;
  int a_offsets_[kFragments];
  int b_offset_;
  float sums_[kFragments][4][4] = {};
  float corrections_[kFragments][4][4] = {};
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_WARP_CUH_
