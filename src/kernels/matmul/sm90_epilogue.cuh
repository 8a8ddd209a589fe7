// The end of a warpgroup product: adds up the sums in shared memory, applies
// the epilogue, and writes the output 16 bytes at a time.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_EPILOGUE_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_EPILOGUE_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/activation.cuh"
#include "src/kernels/device/arithmetic.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/quick_gelu.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/device/warpgroup.cuh"
#include "src/kernels/matmul/sm90_kernel.h"

namespace graphlease::kernels {

// The pairs of rows that this block of the cluster finishes.
__device__ inline int OwnRowPairs(const WarpgroupMatMulParams& params) {
  const int share = params.shared.row_pairs;
  return max(0, min(share, params.tiling.rows / 2 -
                               static_cast<int>(blockIdx.x) * share));
}

// The threads that multiply take the pieces in turn.
template <int kColumns, bool kMixed, bool kImage>
class WarpgroupEpilogue {
 public:
  __device__ WarpgroupEpilogue(const WarpgroupMatMulParams& params,
                               const std::byte* shared, const std::byte* bias,
                               const std::byte* residual, std::byte* output)
      : params_(params),
        shared_(shared),
        bias_(bias),
        residual_(residual + params.residual.start),
        output_(output + params.output.start),
        place_(Settled(PlaceOf(threadIdx.x))) {}

  // Called early, so that the product hides its latency.
  __device__ void StartResidual() {
    if (params_.has_residual) LoadResidual();
  }

  __device__ void Finish() {
    const int threads = params_.tiling.warps() * kWarpSize;
#pragma unroll 1
    while (place_.pieces_left > 0) {
      const Place place = place_;
      float rows[2][8] = {};
      Add(At<uint4>(shared_ + place.bias), rows[0]);
#pragma unroll
      for (int i = 0; i < 8; ++i) rows[1][i] = rows[0][i];
      AddSums(place, rows);
      if (params_.has_residual) {
        Add(residual_bits_[0], rows[0]);
        Add(residual_bits_[1], rows[1]);
      }
      if (HasFp32Result()) AddFloats(place, rows);
      place_.pieces_left -= threads;
      if (place_.pieces_left > 0) {
        place_ = PlaceOf(PieceCount() - place_.pieces_left);
        StartResidual();
      }
      Activate(rows);
      if (HasFp32Result()) {
        StoreFloats(place, rows);
      } else {
        AsType(params_.type, [&](DataType type) { Store(place, rows, type); });
      }
    }
  }

 private:
  static constexpr int kPiecesAcross = kColumns / 8;

  struct Place {
    std::byte* output;
    const std::byte* residual;
    // In shared memory.
    uint32_t sums;
    uint32_t bias;
    // Of the output and of the block, from this piece on.
    int rows_left;
    int pieces_left;
  };

  __device__ int PieceCount() const {
    return OwnRowPairs(params_) * kPiecesAcross;
  }

  __device__ Place PlaceOf(unsigned index) const {
    const WarpgroupSharedLayout& layout = params_.shared;
    const unsigned pair = index / kPiecesAcross;
    const unsigned across = index % kPiecesAcross;
    const unsigned in_tile = blockIdx.x * layout.row_pairs + pair;
    const int row =
        blockIdx.y * params_.tiling.rows + in_tile / 8 * 16 + in_tile % 8;
    const int column = blockIdx.z * kColumns + 8 * across;
    const int byte = (HasFp32Result() ? 4 : 2) * column;
    const int pieces_left = PieceCount() - static_cast<int>(index);
    return {.output = output_ + row * params_.output.pitch + byte,
            .residual = residual_ + row * params_.residual.pitch + byte,
            .sums = layout.sums_start + across * layout.sums_pitch +
                    pair * WarpgroupSharedLayout::kPieceBytes,
            .bias = layout.bias_start + 16 * across,
            .rows_left =
                pieces_left > 0 && column < params_.n ? params_.m - row : 0,
            .pieces_left = pieces_left};
  }

  __device__ void LoadResidual() {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (8 * half < place_.rows_left) {
        residual_bits_[half] =
            At<uint4>(place_.residual + 8 * half * params_.residual.pitch);
      }
    }
  }

  __device__ void Add(uint4 bits, float (&row)[8]) const {
    const uint32_t words[4] = {bits.x, bits.y, bits.z, bits.w};
    AsType(params_.type, [&](DataType type) {
#pragma unroll
      for (int i = 0; i < 8; ++i)
        row[i] += FloatFromBits(words[i / 2] >> i % 2 * 16, type);
    });
  }

  __device__ void AddSums(const Place& place, float (&rows)[2][8]) const {
    const std::byte* piece = shared_ + place.sums;
    int parts = params_.tiling.k_blocks;
#pragma unroll 1
    do {
#pragma unroll
      for (int lane = 0; lane < 4; ++lane) {
        const Quad quad = At<Quad>(piece + sizeof(Quad) * lane);
#pragma unroll
        for (int i = 0; i < 4; ++i)
          rows[i / 2][2 * lane + i % 2] += params_.alpha * quad[i];
      }
      piece += kPiecesAcross * params_.shared.sums_pitch;
    } while (--parts > 0);
  }

  __device__ bool HasFp32Result() const {
    return kMixed && params_.has_fp32_result;
  }

  // The bias and the residual of an fp32 output.
  __device__ void AddFloats(const Place& place, float (&rows)[2][8]) const {
    const int column =
        blockIdx.z * kColumns + (place.bias - params_.shared.bias_start) / 2;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (8 * half >= place.rows_left) break;
      const auto add = [&](const std::byte* address) {
        const Quad quads[] = {At<Quad>(address),
                              At<Quad>(address + sizeof(Quad))};
#pragma unroll
        for (int i = 0; i < 8; ++i) rows[half][i] += quads[i / 4][i % 4];
      };
      if (params_.has_fp32_bias) add(bias_ + params_.bias.start + 4 * column);
      if (params_.has_fp32_residual)
        add(place.residual + 8 * half * params_.residual.pitch);
    }
  }

  __device__ void StoreFloats(const Place& place,
                              const float (&rows)[2][8]) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i / 2 * 8 >= place.rows_left) break;
      const float* x = rows[i / 2] + i % 2 * 4;
      At<Quad>(place.output + i / 2 * 8 * params_.output.pitch +
               i % 2 * sizeof(Quad)) = {x[0], x[1], x[2], x[3]};
    }
  }

  __device__ void Activate(float (&rows)[2][8]) const {
    const auto apply = [&](auto function) {
#pragma unroll
      for (int i = 0; i < 16; ++i)
        rows[i / 8][i % 8] = function(rows[i / 8][i % 8]);
    };
    if (params_.activation == Activation::kNone) return;
    if constexpr (kImage) {
      WithImageActivation<true>(params_.activation, apply);
    } else if (params_.activation == Activation::kGeluTanh) {
      apply([](float x) { return QuickGeluTanh(x); });
    } else if (params_.activation == Activation::kRelu) {
      apply([](float x) { return Relu(x); });
    } else {
      apply([](float x) { return QuickGelu(x); });
    }
  }

  __device__ void Store(const Place& place, const float (&rows)[2][8],
                        DataType type) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float* row = rows[half];
      if (kMixed && 8 * half < place.rows_left)
        CheckOverflow(rows[half], params_.overflow);
      const uint4 bits = {
          PackPair(row[0], row[1], type), PackPair(row[2], row[3], type),
          PackPair(row[4], row[5], type), PackPair(row[6], row[7], type)};
      StoreChunkIf(8 * half < place.rows_left,
                   place.output + 8 * half * params_.output.pitch, bits);
    }
  }

  const WarpgroupMatMulParams& params_;
  const std::byte* const shared_;
  const std::byte* const bias_;
  const std::byte* const residual_;
  std::byte* const output_;
  Place place_;
  uint4 residual_bits_[2] = {};
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_EPILOGUE_CUH_
