// Softmax over the last axis.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_SOFTMAX_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_SOFTMAX_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/reduction.h"

namespace graphlease::kernels {

// Takes fp32, fp16 and bf16, and computes in fp32. A row of -inf gives NaN.
absl::StatusOr<Choice> Choose(const Target& target, const Softmax& softmax);
absl::StatusOr<Choice> Choose(const Target& target, const LogSoftmax& softmax);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_SOFTMAX_H_
