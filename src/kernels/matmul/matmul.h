// Batched GEMM with fused epilogues.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_MATMUL_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_MATMUL_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/matmul.h"

namespace graphlease::kernels {

// Takes any number of batch dimensions, broadcast with zero strides. Fastest
// when each matrix has one stride of 1, its other strides and its start are
// multiples of 16 bytes, and the output's last stride is 1. Only `residual` may
// be the output. The two forms of GELU differ by up to 5e-4.
absl::StatusOr<Choice> Choose(const Target& target, const MatMul& matmul);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_MATMUL_H_
