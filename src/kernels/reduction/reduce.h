// Reductions over the last axis.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_REDUCE_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_REDUCE_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/reduction.h"

namespace graphlease::kernels {

// Integers are exact, and 16-bit floats accumulate in fp32. Min and max pass
// NaN on. Reducing nothing gives the identity, and NaN for a float mean.
absl::StatusOr<Choice> Choose(const Target& target, const Reduce& reduce);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_REDUCE_H_
