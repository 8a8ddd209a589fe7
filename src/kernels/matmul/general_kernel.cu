#include "src/kernels/matmul/general_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/activation.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

constexpr int kRowsPerThread = kMatMulTile / kMatMulBlockRows;

__device__ int64_t TileCount(int64_t extent) {
  return (extent + kMatMulTile - 1) / kMatMulTile;
}

__global__ void MultiplyAnyLayout(const std::byte* a, const std::byte* b,
                                  const std::byte* bias,
                                  const std::byte* residual, std::byte* output,
                                  const __grid_constant__ MatMulParams params) {
  __shared__ float a_tile[kMatMulTile][kMatMulTile];
  __shared__ float b_tile[kMatMulTile][kMatMulTile];
  int64_t block = blockIdx.x;
  const int64_t column =
      kMatMulTile * TakeRemainder(block, TileCount(params.n)) + threadIdx.x;
  const int64_t first_row =
      kMatMulTile * TakeRemainder(block, TileCount(params.m));
  int64_t offsets[MatMulParams::kOperands];
  Locate(params.batch, block, offsets);
  AwaitPredecessor();

  const auto offset = [&](int operand, int64_t i, int64_t j) {
    return offsets[operand] + i * params.row_strides[operand] +
           j * params.column_strides[operand];
  };
  float sums[kRowsPerThread] = {};
  for (int64_t first_k = 0; first_k < params.k; first_k += kMatMulTile) {
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) {
      const int y = threadIdx.y + i * kMatMulBlockRows;
      const int x = threadIdx.x;
      a_tile[y][x] = first_row + y < params.m && first_k + x < params.k
                         ? LoadFloat(a + offset(MatMulParams::kA, first_row + y,
                                                first_k + x),
                                     params.factor_type)
                         : 0;
      b_tile[y][x] =
          first_k + y < params.k && column < params.n
              ? LoadFloat(b + offset(MatMulParams::kB, first_k + y, column),
                          params.factor_type)
              : 0;
    }
    __syncthreads();
#pragma unroll 8
    for (int inner = 0; inner < kMatMulTile; ++inner) {
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i) {
        sums[i] += a_tile[threadIdx.y + i * kMatMulBlockRows][inner] *
                   b_tile[inner][threadIdx.x];
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < kRowsPerThread; ++i) {
    const int64_t row = first_row + threadIdx.y + i * kMatMulBlockRows;
    if (row >= params.m || column >= params.n) continue;
    float value = params.alpha * sums[i];
    if (params.has_bias)
      value += LoadFloat(bias + offset(MatMulParams::kBias, row, column),
                         params.type);
    if (params.has_residual)
      value += LoadFloat(
          residual + offset(MatMulParams::kResidual, row, column), params.type);
    value = Activated(params.activation, value);
    CheckOverflow(value, params.overflow);
    StoreFloat(output + offset(MatMulParams::kOutput, row, column), params.type,
               value);
  }
}

}  // namespace

MatMulKernel GeneralMatMulKernel() { return MultiplyAnyLayout; }

}  // namespace graphlease::kernels
