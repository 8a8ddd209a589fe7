// Hands a convolution to cuDNN, with as much of its epilogue as that will take.

#ifndef GRAPHLEASE_SRC_OPS_CONVOLUTION_CUDNN_H_
#define GRAPHLEASE_SRC_OPS_CONVOLUTION_CUDNN_H_

#include "absl/status/statusor.h"
#include "graphlease/recorder.h"
#include "src/ops/image.h"

namespace graphlease::kernels {

// The arguments must have been checked, and the output must not be empty. False
// means that the convolution is still to be done.
absl::StatusOr<bool> TryOnCudnn(Recorder& recorder,
                                const Convolution& convolution);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_OPS_CONVOLUTION_CUDNN_H_
