// Reductions over the last axis. For another axis, permute the view.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_REDUCE_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_REDUCE_H_

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/tensor.h"
#include "src/kernels/reduction/reduce_kernel.h"

namespace graphlease::kernels {

// The output has the input's type and its other dims.
// Integers are exact, and 16-bit floats accumulate in fp32. Min and max pass
// NaN on. Reducing nothing gives the identity, and NaN for a float mean.
struct Reduce {
  Reduction reduction = Reduction::kSum;
  Input input;
  Output output;
};

absl::Status Launch(Recorder& recorder, const Reduce& reduce);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_REDUCE_H_
