// Convolution, pooling and resampling of images, and suppression of boxes.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_IMAGE_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_IMAGE_H_

#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/image.h"

namespace graphlease::kernels {

// Many run as one of our GEMMs, and others on cuDNN if that is installed. A
// general kernel takes the rest; docs/images.md has the rules. The residual may
// not overlap the output.
absl::StatusOr<Choice> Choose(const Target& target,
                              const Convolution& convolution);
absl::StatusOr<Choice> Choose(const Target& target, const Pool& pool);
absl::StatusOr<Choice> Choose(const Target& target, const Resample& resample);
absl::StatusOr<Choice> Choose(const Target& target, const RoiAlign& step);
absl::StatusOr<Choice> Choose(const Target& target, const Suppression& step);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_IMAGE_H_
