// Gathers and scatters with an index for each element.
//
// The indices have the rank of `data`, and exceed it along no axis but `axis`.
// One out of range is skipped, and raises the frame's `index_error`.

#ifndef GRAPHLEASE_SRC_KERNELS_INDEXING_SCATTER_H_
#define GRAPHLEASE_SRC_KERNELS_INDEXING_SCATTER_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/indexing.h"

namespace graphlease::kernels {

absl::StatusOr<Choice> Choose(const Target& target,
                              const GatherElements& gather);

// A reduction combines its updates in no fixed order.
absl::StatusOr<Choice> Choose(const Target& target, const Scatter& scatter);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_INDEXING_SCATTER_H_
