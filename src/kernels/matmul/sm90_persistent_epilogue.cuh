// The end of a tile of the persistent product. Each warp finishes its sums in
// their registers, and needs no other warp for it. The residual comes in, and
// the result goes out, through the warp's panels in shared memory, so that
// global memory sees whole lines.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_PERSISTENT_EPILOGUE_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_PERSISTENT_EPILOGUE_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/activation.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/device/warpgroup.cuh"
#include "src/kernels/matmul/sm90_persistent_kernel.h"

namespace graphlease::kernels {

struct EpilogueTensors {
  const std::byte* bias;
  const std::byte* scale;
  const std::byte* residual;
  std::byte* output;
};

// For a warp that holds 16 rows of each of kBlocks blocks of 64.
template <int kBlocks, int kColumns, Ending kEnding>
class PersistentEpilogue {
 public:
  using Params = PersistentMatMulParams;
  using Sums = float[kBlocks][kColumns / 2];

  // `row` is the warp's first, and `column` the tile's first of the output.
  __device__ PersistentEpilogue(const Params& params,
                                const EpilogueTensors& tensors,
                                std::byte* shared, int warp, int row,
                                int column)
      : params_(params),
        tensors_(tensors),
        shared_(shared),
        panels_(params.panels_start + warp * params.warp_panels_bytes),
        vectors_(params.vectors_start + warp * params.warp_vectors_bytes),
        row_(row),
        column_(column) {}

  // Called before the main loop, which hides its latency.
  __device__ void StartLoads() const {
    StartVector(tensors_.bias + params_.bias.start, params_.has_bias, 0);
    if (HasScale())
      StartVector(tensors_.scale + params_.scale.start, true, kVectorBytes);
    if (!HasResidual()) return;
#pragma unroll
    for (int i = 0; i < Params::kResidualPanels; ++i) StartResidual(i);
  }

  // All panels share their code, which then stays in the instruction cache.
  __device__ void Finish(const Sums& sums) const {
    if (!HasResidual()) FinishChunkCopies();
#pragma unroll 1
    for (unsigned number = 0; number < kBlocks * kPanels; ++number) {
      const int block = number / kPanels;
      const int first = number % kPanels * kPanelColumns;
      const int end = min(first + kPanelColumns, kOutputColumns);
      const uint32_t panel = PanelAt(number);
      if (HasResidual()) FinishCopyGroups<Params::kResidualPanels - 1>();
      __syncwarp();
      int column = first;
#pragma unroll 1
      do {
        FinishStrip(sums, block, column, panel);
      } while (kStripColumns < kPanelColumns &&
               (column += kStripColumns) < end);
      __syncwarp();
      Store(panel, ChunksOf(block, number % kPanels));
      // A lane overwrites only the chunks that it has just read itself.
      if (HasResidual()) StartResidual(number + Params::kResidualPanels);
    }
  }

 private:
  static constexpr bool kWide = kEnding == Ending::kFp32;
  static constexpr bool kGated = kEnding == Ending::kGated;
  static constexpr int kElementBytes = kWide ? 4 : 2;
  static constexpr int kChunkColumns = kChunkBytes / kElementBytes;
  static constexpr int kOutputColumns = kGated ? kColumns / 2 : kColumns;
  static constexpr int kRowBytes = Params::kPanelRowBytes;
  static constexpr int kPanelColumns = kRowBytes / kElementBytes;
  static constexpr int kPanels =
      (kOutputColumns + kPanelColumns - 1) / kPanelColumns;
  // A panel is computed in strips, of kCount sums for each lane. Beside the
  // most sums, few registers are left.
  static constexpr int kStripColumns =
      kWide || kOutputColumns % 64 != 0 || kBlocks * kColumns > 320 ? 32 : 64;
  static constexpr int kStrips = kOutputColumns / kStripColumns;
  static constexpr int kCount = kStripColumns / 2;
  static constexpr int kVectorBytes = kColumns * kElementBytes;
  // A warp moves a panel in kMoves accesses of kMoveRows rows.
  static constexpr int kRowLanes = kRowBytes / kChunkBytes;
  static constexpr int kMoveRows = kWarpSize / kRowLanes;
  static constexpr int kMoves = WarpgroupTiling::kWarpRows / kMoveRows;

  // This lane's chunk of the first access to a panel in global memory.
  struct Chunks {
    __device__ int64_t Offset(const Params::Matrix& matrix) const {
      return matrix.start + row * matrix.pitch + column * kElementBytes;
    }

    int row;
    int column;
    int rows_left;
  };

  // The compiler may not work out what follows from it before the main loop,
  // which has no registers to keep that in.
  __device__ static unsigned Lane() {
    unsigned thread = threadIdx.x;
    if (kBlocks * kColumns > 320) asm volatile("" : "+r"(thread));
    return thread % kWarpSize;
  }
  __device__ bool HasScale() const { return !kGated && params_.has_scale; }
  __device__ bool HasResidual() const {
    return !kGated && params_.has_residual;
  }

  __device__ Chunks ChunksOf(int block, int panel) const {
    const int row =
        row_ + block * WarpgroupTiling::kGroupRows + Lane() / kRowLanes;
    const int in_tile =
        panel * kPanelColumns + Lane() % kRowLanes * kChunkColumns;
    const bool exists =
        in_tile < kOutputColumns && column_ + in_tile < params_.n;
    return {row, column_ + in_tile, exists ? params_.m - row : 0};
  }

  // These give offsets in shared memory. `number` counts a tile's panels.
  __device__ uint32_t PanelAt(unsigned number) const {
    return panels_ + (HasResidual() ? number % Params::kResidualPanels : 0) *
                         Params::kPanelBytes;
  }
  __device__ static uint32_t ChunkIn(uint32_t panel, int move) {
    return ((panel + Swizzled(Lane() * kChunkBytes, kRowBytes)) ^
            move % 2 * kMoveRows * kChunkBytes) +
           move * kMoveRows * kRowBytes;
  }
  // Of what this lane names for the `piece`th 32 bytes of the panel's rows.
  __device__ static uint32_t PieceIn(uint32_t panel, int piece) {
    const int own = kWide ? Lane() / 4 * kRowBytes + Lane() % 4 * 8
                          : Lane() % 16 * kRowBytes + Lane() / 16 * 16;
    return (panel + Swizzled(own, kRowBytes)) ^ piece * 32;
  }

  __device__ void StartVector(const std::byte* vector, bool exists,
                              int offset) const {
#pragma unroll
    for (int first = 0; first < kColumns; first += kWarpSize * kChunkColumns) {
      const int in_tile = first + Lane() * kChunkColumns;
      const bool is_other = kGated && in_tile >= kOutputColumns;
      const int column = column_ + in_tile - (is_other ? kOutputColumns : 0);
      const int start = params_.half_starts[is_other ? 1 : 0];
      if (in_tile < kColumns) {
        StartChunkCopy(shared_ + vectors_ + offset + in_tile * kElementBytes,
                       vector + int64_t{start + column} * kElementBytes,
                       exists && column < params_.n);
      }
    }
  }

  // Closes a group even past the last panel, which keeps their count regular.
  __device__ void StartResidual(unsigned number) const {
    if (number < kBlocks * kPanels) {
      const Chunks chunks = ChunksOf(number / kPanels, number % kPanels);
      const std::byte* from =
          tensors_.residual + chunks.Offset(params_.residual);
#pragma unroll
      for (int i = 0; i < kMoves; ++i) {
        StartChunkCopy(shared_ + ChunkIn(PanelAt(number), i), from,
                       i * kMoveRows < chunks.rows_left);
        from += kMoveRows * params_.residual.pitch;
      }
    }
    CloseCopyGroup();
  }

  // Which of this lane's columns of a strip has its `i`th sum.
  __device__ static constexpr int ColumnOf(int i) { return i / 4 * 2 + i % 2; }

  // The bias or the scale of those columns.
  __device__ void LoadVector(int offset, float (&elements)[kCount / 2]) const {
    const std::byte* const vector = shared_ + vectors_ + offset;
    if constexpr (kWide) {
#pragma unroll
      for (int i = 0; i < kCount / 2; i += 2) {
        const auto pair = At<float2>(vector + Lane() % 4 * 8 + i * 16);
        elements[i] = pair.x;
        elements[i + 1] = pair.y;
      }
    } else {
      uint32_t pairs[kCount / 16][4];
#pragma unroll
      for (int i = 0; i < kCount / 16; ++i)
        LoadMatrices(vector + Lane() / 8 * 16 + i * 64, pairs[i]);
      AsType(params_.type, [&](DataType type) {
#pragma unroll
        for (int i = 0; i < kCount / 2; ++i)
          elements[i] =
              FloatFromBits(pairs[i / 8][i / 2 % 4] >> i % 2 * 16, type);
      });
    }
  }

  __device__ void AddResidual(uint32_t panel, int piece,
                              float (&values)[kCount]) const {
    if constexpr (kWide) {
#pragma unroll
      for (int i = 0; i < kCount; i += 2) {
        const auto pair = At<float2>(shared_ + PieceIn(panel, piece + i / 4) +
                                     i / 2 % 2 * 8 * kRowBytes);
        values[i] += pair.x;
        values[i + 1] += pair.y;
      }
    } else {
      AsType(params_.type, [&](DataType type) {
#pragma unroll
        for (int i = 0; i < kCount; i += 8) {
          uint32_t pairs[4];
          LoadMatrices(shared_ + PieceIn(panel, piece + i / 8), pairs);
#pragma unroll
          for (int j = 0; j < 8; ++j)
            values[i + j] += FloatFromBits(pairs[j / 2] >> j % 2 * 16, type);
        }
      });
    }
  }

  __device__ void Deposit(uint32_t panel, int piece,
                          const float (&values)[kCount]) const {
    if constexpr (kWide) {
#pragma unroll
      for (int i = 0; i < kCount; i += 2) {
        At<float2>(shared_ + PieceIn(panel, piece + i / 4) +
                   i / 2 % 2 * 8 * kRowBytes) = {values[i], values[i + 1]};
      }
    } else {
      CheckOverflow(values, params_.overflow);
      AsType(params_.type, [&](DataType type) {
#pragma unroll
        for (int i = 0; i < kCount; i += 8) {
          const float* x = values + i;
          StoreMatrices(
              shared_ + PieceIn(panel, piece + i / 8),
              {PackPair(x[0], x[1], type), PackPair(x[2], x[3], type),
               PackPair(x[4], x[5], type), PackPair(x[6], x[7], type)});
        }
      });
    }
  }

  __device__ void Store(uint32_t panel, const Chunks& chunks) const {
    uint4 bits[kMoves];
#pragma unroll
    for (int i = 0; i < kMoves; ++i)
      bits[i] = At<uint4>(shared_ + ChunkIn(panel, i));
    std::byte* to = tensors_.output + chunks.Offset(params_.output);
#pragma unroll
    for (int i = 0; i < kMoves; ++i) {
      StoreChunkIf(i * kMoveRows < chunks.rows_left, to, bits[i]);
      to += kMoveRows * params_.output.pitch;
    }
  }

  // Calls `use(i, value)` with alpha times each sum of a strip, plus its bias.
  // Registers have no addresses, so each strip has a branch of its own.
  template <int kFirst, int kEnd, int kOffset, typename Use>
  __device__ void WithStrip(const Sums& sums, unsigned strip,
                            const float (&bias)[kCount / 2], Use use) const {
    constexpr int kMiddle = (kFirst + kEnd) / 2;
    if constexpr (kEnd - kFirst == 1) {
      const float* const own =
          sums[kFirst / kStrips] + kFirst % kStrips * kCount + kOffset / 2;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        float value;
        // The compiler would merge plain arithmetic, and copy the sums for it.
        asm volatile("fma.rn.f32 %0, %1, %2, %3; // strip %4"
                     : "=f"(value)
                     : "f"(own[i]), "f"(params_.alpha), "f"(bias[ColumnOf(i)]),
                       "n"(kFirst));
        use(i, value);
      }
    } else if (strip < kMiddle) {
      WithStrip<kFirst, kMiddle, kOffset>(sums, strip, bias, use);
    } else {
      WithStrip<kMiddle, kEnd, kOffset>(sums, strip, bias, use);
    }
  }

  __device__ void FinishStrip(const Sums& sums, int block, unsigned column,
                              uint32_t panel) const {
    const unsigned strip = block * kStrips + column / kStripColumns;
    const int piece = column % kPanelColumns * kElementBytes / 32;
    float vector[kCount / 2];
    float values[kCount];
    LoadVector(column * kElementBytes, vector);
    WithStrip<0, kBlocks * kStrips, 0>(
        sums, strip, vector, [&](int i, float value) { values[i] = value; });
    if (HasScale()) {
      LoadVector(kVectorBytes + column * kElementBytes, vector);
#pragma unroll
      for (int i = 0; i < kCount; ++i) values[i] *= vector[ColumnOf(i)];
    }
    if (HasResidual() && !params_.adds_residual_last)
      AddResidual(panel, piece, values);
    if constexpr (!kWide) ApplyActivation<true>(params_.activation, values);
    if (!kWide && HasResidual() && params_.adds_residual_last)
      AddResidual(panel, piece, values);
    if constexpr (kGated) {
      LoadVector((kOutputColumns + column) * kElementBytes, vector);
      WithStrip<0, kBlocks * kStrips, kOutputColumns>(
          sums, strip, vector, [&](int i, float value) { values[i] *= value; });
    }
    Deposit(panel, piece, values);
  }

  const Params& params_;
  const EpilogueTensors tensors_;
  std::byte* const shared_;
  const uint32_t panels_;
  const uint32_t vectors_;
  const int row_;
  const int column_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_PERSISTENT_EPILOGUE_CUH_
