// Picks slices of a tensor by index.

#ifndef GRAPHLEASE_SRC_KERNELS_INDEXING_GATHER_H_
#define GRAPHLEASE_SRC_KERNELS_INDEXING_GATHER_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/indexing.h"

namespace graphlease::kernels {

// An index out of range yields zeros, and raises the frame's `index_error`.
absl::StatusOr<Choice> Choose(const Target& target, const Gather& gather);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_INDEXING_GATHER_H_
