// Recurrent layers, with a launch for each time step, and the FFT.

#ifndef GRAPHLEASE_SRC_KERNELS_SEQUENCE_SEQUENCE_H_
#define GRAPHLEASE_SRC_KERNELS_SEQUENCE_SEQUENCE_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/sequence.h"

namespace graphlease::kernels {

absl::StatusOr<Choice> Choose(const Target& target, const Recurrence& step);
absl::StatusOr<Choice> Choose(const Target& target, const Fourier& step);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_SEQUENCE_SEQUENCE_H_
