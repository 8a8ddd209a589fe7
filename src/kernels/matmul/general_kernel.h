// The matrix product for any layout. It uses no tensor cores.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GENERAL_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GENERAL_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/indexer.h"
#include "src/tensor/activation.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// A block of kMatMulTile x kMatMulBlockRows threads computes one square tile.
inline constexpr int kMatMulTile = 32;
inline constexpr int kMatMulBlockRows = 8;

struct MatMulParams {
  enum Operand { kA, kB, kBias, kResidual, kOutput, kOperands };

  DataType type;
  DataType factor_type;
  bool has_bias;
  bool has_residual;
  Activation activation;
  float alpha;
  int64_t m;
  int64_t n;
  int64_t k;
  int32_t* overflow;
  int64_t row_strides[kOperands];
  int64_t column_strides[kOperands];
  Indexer<kOperands> batch;
};

using MatMulKernel = void (*)(const std::byte* a, const std::byte* b,
                              const std::byte* bias, const std::byte* residual,
                              std::byte* output, MatMulParams params);

MatMulKernel GeneralMatMulKernel();

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GENERAL_KERNEL_H_
