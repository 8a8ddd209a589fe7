// The end of a warpgroup product whose sums need nothing but a bias and a cheap
// activation. They are finished in the registers that hold them, and each warp
// passes its rows through shared memory to write them 16 bytes at a time.

#ifndef GRAPHLEASE_SRC_OPS_DEVICE_MATMUL_WARPGROUP_DIRECT_CUH_
#define GRAPHLEASE_SRC_OPS_DEVICE_MATMUL_WARPGROUP_DIRECT_CUH_

#include <cstddef>
#include <cstdint>

#include "src/ops/device/access.cuh"
#include "src/ops/device/arithmetic.cuh"
#include "src/ops/device/matmul_warpgroup.h"
#include "src/ops/device/mma.cuh"
#include "src/ops/device/warpgroup.cuh"

namespace graphlease::kernels {

template <int kColumns>
class DirectEpilogue {
 public:
  __device__ DirectEpilogue(const WarpgroupMatMulParams& params, int warp,
                            std::byte* shared, std::byte* output)
      : params_(params),
        bias_(shared + params.shared.bias_start + threadIdx.x % 4 * 4),
        panel_(shared + warp * kWarpRows * kPitch),
        rows_left_(params.m - FirstRow(params, warp)),
        columns_left_(params.n - blockIdx.z * kColumns),
        output_(output + params.output.start +
                FirstRow(params, warp) * params.output.pitch +
                2 * blockIdx.z * kColumns) {}

  // From column kFirst on, a panel at a time.
  template <int kFirst = 0>
  __device__ void Finish(float (&sums)[kColumns / 2]) const {
    constexpr int kLeft = kColumns - kFirst;
    constexpr int kWidth = kLeft >= kPanel ? kPanel : kLeft;
    float values[kWidth / 2];
    AsType(params_.type, [&](DataType type) {
#pragma unroll
      for (int i = 0; i < kWidth / 2; ++i) {
        const auto pair = At<uint32_t>(bias_ + 2 * kFirst + i / 4 * 16);
        values[i] = fmaf(sums[kFirst / 2 + i], params_.alpha,
                         FloatFromBits(pair >> i % 2 * 16, type));
      }
    });
    if (params_.activation == Activation::kGeluTanh) {
#pragma unroll
      for (float& value : values) value = QuickGeluTanh(value);
    } else if (params_.activation == Activation::kRelu) {
#pragma unroll
      for (float& value : values) value = Relu(value);
    }
    AsType(params_.type, [&](DataType type) { Deposit(values, type); });
    __syncwarp();
    Store<kFirst, kWidth>();
    if constexpr (kLeft > kWidth) {
      __syncwarp();
      Finish<kFirst + kWidth>(sums);
    }
  }

 private:
  static constexpr int kWarpRows = WarpgroupTiling::kWarpRows;
  static constexpr int kPanel = kColumns < 64 ? kColumns : 64;
  // The padding starts each row in other banks.
  static constexpr int kPitch = 2 * kPanel + 16;

  __device__ static int FirstRow(const WarpgroupMatMulParams& params,
                                 int warp) {
    return blockIdx.y * params.tiling.rows + warp * kWarpRows;
  }

  template <int kCount>
  __device__ void Deposit(const float (&values)[kCount], DataType type) const {
    const int lane = threadIdx.x % kWarpSize;
    std::byte* const row = panel_ + lane % 16 * kPitch + lane / 16 * 16;
#pragma unroll
    for (int i = 0; i < kCount; i += 8) {
      const float* x = values + i;
      StoreMatrices(row + 4 * i,
                    {PackPair(x[0], x[1], type), PackPair(x[2], x[3], type),
                     PackPair(x[4], x[5], type), PackPair(x[6], x[7], type)});
    }
  }

  template <int kFirst, int kWidth>
  __device__ void Store() const {
    constexpr unsigned kChunks = kWidth / 8;
#pragma unroll
    for (unsigned i = 0; i < kWarpRows * kChunks; i += kWarpSize) {
      const unsigned chunk = i + threadIdx.x % kWarpSize;
      const int row = chunk / kChunks;
      const int column = chunk % kChunks * 8;
      const uint4 bits = At<uint4>(panel_ + row * kPitch + 2 * column);
      if (row < rows_left_ && kFirst + column < columns_left_) {
        At<uint4>(output_ + row * params_.output.pitch +
                  2 * (kFirst + column)) = bits;
      }
    }
  }

  const WarpgroupMatMulParams& params_;
  const std::byte* const bias_;
  std::byte* const panel_;
  const int rows_left_;
  const int columns_left_;
  std::byte* const output_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_OPS_DEVICE_MATMUL_WARPGROUP_DIRECT_CUH_
