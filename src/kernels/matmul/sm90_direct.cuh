// The end of a warpgroup product whose sums need nothing but a bias and a cheap
// activation. They are finished in the registers that hold them, and each warp
// passes its rows through shared memory to write them 16 bytes at a time.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_DIRECT_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_DIRECT_CUH_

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

// For an fp32 output. Four lanes fill a sector, so nothing needs regrouping.
template <int kCount>
__device__ void StoreSums(const WarpgroupMatMulParams& params, int warp,
                          const float (&sums)[kCount], std::byte* output) {
  const int lane = threadIdx.x % kWarpSize;
  const int row = blockIdx.y * params.tiling.rows +
                  warp * WarpgroupTiling::kWarpRows + lane / 4;
  const int column = blockIdx.z * 2 * kCount + lane % 4 * 2;
  output += params.output.start + row * params.output.pitch + 4 * column;
#pragma unroll
  for (int i = 0; i < kCount; i += 2) {
    const int below = i / 2 % 2 * 8;
    if (row + below < params.m && column + i / 4 * 8 < params.n) {
      At<float2>(output + below * params.output.pitch + i / 4 * 32) = {
          params.alpha * sums[i], params.alpha * sums[i + 1]};
    }
  }
}

template <int kColumns, bool kMixed, bool kImage>
class DirectEpilogue {
 public:
  __device__ DirectEpilogue(const WarpgroupMatMulParams& params, int warp,
                            std::byte* shared, std::byte* output)
      : params_(params), shared_(shared) {
    const int lane = threadIdx.x % kWarpSize;
    const uint32_t panel = warp * kWarpRows * kPitch;
    bias_ = Settled<uint32_t>(params.shared.bias_start + lane % 4 * 4);
    deposit_ = Settled(panel + lane % 16 * kPitch + lane / 16 * 16);
    const int own_row = lane / kRowLanes;
    const int own_column = lane % kRowLanes * 8;
    chunk_ = Settled(panel + own_row * kPitch + 2 * own_column);
    const int row =
        blockIdx.y * params.tiling.rows + warp * kWarpRows + own_row;
    const int first_column = blockIdx.z * kColumns;
    rows_left_ = Settled(params.m - row);
    columns_left_ =
        Settled(min(params.n - first_column, kColumns) - own_column);
    output_ = Settled(output + params.output.start + row * params.output.pitch +
                      2 * (first_column + own_column));
  }

  // From column kFirst on, a panel at a time.
  template <int kFirst = 0>
  __device__ void Finish(float (&sums)[kColumns / 2]) const {
    constexpr int kLeft = kColumns - kFirst;
    constexpr int kWidth = kLeft >= kPanel ? kPanel : kLeft;
    float values[kWidth / 2];
    AsType(params_.type, [&](DataType type) {
#pragma unroll
      for (int i = 0; i < kWidth / 2; ++i) {
        const auto pair =
            At<uint32_t>(shared_ + bias_ + 2 * kFirst + i / 4 * 16);
        values[i] = fmaf(sums[kFirst / 2 + i], params_.alpha,
                         FloatFromBits(pair >> i % 2 * 16, type));
      }
    });
    if constexpr (kImage) {
      WithImageActivation<true>(params_.activation, [&](auto function) {
#pragma unroll
        for (float& value : values) value = function(value);
      });
    } else if (params_.activation == Activation::kGelu) {
#pragma unroll
      for (float& value : values) value = QuickGelu(value);
    } else if (params_.activation == Activation::kGeluTanh) {
#pragma unroll
      for (float& value : values) value = QuickGeluTanh(value);
    } else if (params_.activation == Activation::kRelu) {
#pragma unroll
      for (float& value : values) value = Relu(value);
    }
    if (kMixed) CheckOverflow(values, params_.overflow);
    AsType(params_.type, [&](DataType type) { Deposit(values, type); });
    __syncwarp();
    Store<kFirst>();
    if constexpr (kLeft > kWidth) {
      __syncwarp();
      Finish<kFirst + kWidth>(sums);
    }
  }

 private:
  static constexpr int kWarpRows = WarpgroupTiling::kWarpRows;
  static constexpr int kPanel = kColumns < 64 ? kColumns : 64;
  // Those that store a row of the panel.
  static constexpr int kRowLanes = kPanel == 48 ? 8 : kPanel / 8;
  // The padding starts each row in other banks.
  static constexpr int kPitch = 2 * kPanel + 16;

  template <int kCount>
  __device__ void Deposit(const float (&values)[kCount], DataType type) const {
#pragma unroll
    for (int i = 0; i < kCount; i += 8) {
      const float* x = values + i;
      StoreMatrices(shared_ + deposit_ + 4 * i,
                    {PackPair(x[0], x[1], type), PackPair(x[2], x[3], type),
                     PackPair(x[4], x[5], type), PackPair(x[6], x[7], type)});
    }
  }

  template <int kFirst>
  __device__ void Store() const {
    constexpr int kRowsAtOnce = kWarpSize / kRowLanes;
    uint4 chunks[kWarpRows / kRowsAtOnce];
#pragma unroll
    for (int i = 0; i < kWarpRows; i += kRowsAtOnce)
      chunks[i / kRowsAtOnce] = At<uint4>(shared_ + chunk_ + i * kPitch);
#pragma unroll
    for (int i = 0; i < kWarpRows; i += kRowsAtOnce) {
      StoreChunkIf(i < rows_left_ && kFirst < columns_left_,
                   output_ + i * params_.output.pitch + 2 * kFirst,
                   chunks[i / kRowsAtOnce]);
    }
  }

  const WarpgroupMatMulParams& params_;
  std::byte* const shared_;
  // This lane's places in shared memory.
  uint32_t bias_;
  uint32_t deposit_;
  uint32_t chunk_;
  // From this lane's first chunk on.
  int rows_left_;
  int columns_left_;
  std::byte* output_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_DIRECT_CUH_
