// Softmax over the last axis. For another axis, permute both views.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_SOFTMAX_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_SOFTMAX_H_

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/tensor.h"

namespace graphlease::kernels {

// Both are fp32, fp16 or bf16; it is computed in fp32. A row of -inf gives NaN.
struct Softmax {
  Input input;
  Output output;
};

absl::Status Launch(Recorder& recorder, const Softmax& softmax);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_SOFTMAX_H_
