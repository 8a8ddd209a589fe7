// The statistics of group and instance normalization.

#ifndef GRAPHLEASE_SRC_KERNELS_NORM_GROUP_STATISTICS_H_
#define GRAPHLEASE_SRC_KERNELS_NORM_GROUP_STATISTICS_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/norm.h"

namespace graphlease::kernels {

absl::StatusOr<Choice> Choose(const Target& target,
                              const GroupStatistics& step);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_NORM_GROUP_STATISTICS_H_
