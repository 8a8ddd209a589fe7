// Running sums and products along the last axis.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_SCAN_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_SCAN_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/reduction.h"

namespace graphlease::kernels {

// The output does not overlap the input. Integers wrap, and 16-bit floats
// accumulate in fp32.
absl::StatusOr<Choice> Choose(const Target& target, const Scan& scan);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_SCAN_H_
