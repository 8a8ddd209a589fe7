// The positions of the largest or smallest elements along the last axis.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_TOP_K_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_TOP_K_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/reduction.h"

namespace graphlease::kernels {

// The output has a last stride of one.
absl::StatusOr<Choice> Choose(const Target& target, const TopK& top);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_TOP_K_H_
