// The quick way to compute the Norm between the layers of a 16-bit model.

#ifndef GRAPHLEASE_SRC_KERNELS_NORM_RESIDUAL_H_
#define GRAPHLEASE_SRC_KERNELS_NORM_RESIDUAL_H_

#include <optional>

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/norm/norm.h"

namespace graphlease::kernels {

// `norm` has passed its checks, and its output is not empty. Gives nothing, and
// queues nothing, if it is not of that form.
std::optional<absl::Status> LaunchIfResidual(Recorder& recorder,
                                             const Norm& norm);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_NORM_RESIDUAL_H_
