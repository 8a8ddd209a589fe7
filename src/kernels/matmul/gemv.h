// GEMV: the product of a few rows with a constant matrix, together with the
// norm before it and the activation or residual after it.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/matmul.h"

namespace graphlease::kernels {

// `b`, `bias`, `scale` and `shift` are read while earlier kernels still run, so
// no kernel may write them. The output overlaps no input.
absl::StatusOr<Choice> Choose(const Target& target, const RowProduct& product);

// One of Choose()'s launchers, which it picks only for large weights or more
// than kMaxProductRows rows. It takes aligned weights that SuitsInt4Gemv() or
// SuitsPipelinedGemv().
absl::Status LaunchPipelinedGemv(Frame& frame, const RowProduct& product);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_H_
