// Layer and RMS normalization over the last axis, fused with the sum before it.

#ifndef GRAPHLEASE_SRC_KERNELS_NORM_NORM_H_
#define GRAPHLEASE_SRC_KERNELS_NORM_NORM_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/norm.h"

namespace graphlease::kernels {

// Computes in fp32. An index out of range raises the frame's `index_error`.
absl::StatusOr<Choice> Choose(const Target& target, const Norm& norm);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_NORM_NORM_H_
