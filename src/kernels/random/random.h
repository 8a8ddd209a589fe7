// Random numbers that are new at each replay.

#ifndef GRAPHLEASE_SRC_KERNELS_RANDOM_RANDOM_H_
#define GRAPHLEASE_SRC_KERNELS_RANDOM_RANDOM_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/random.h"

namespace graphlease::kernels {

absl::StatusOr<Choice> Choose(const Target& target, const Random& step);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_RANDOM_RANDOM_H_
