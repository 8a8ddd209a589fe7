// Running sums and products along the last axis.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_SCAN_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_SCAN_H_

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/tensor.h"

namespace graphlease::kernels {

// The output has the input's type and dims, and does not overlap it. Integers
// wrap, and 16-bit floats accumulate in fp32.
struct Scan {
  Input input;
  Output output;
  bool multiplies = false;
  // Leaves each element out of its own result.
  bool exclusive = false;
};

absl::Status Launch(Recorder& recorder, const Scan& scan);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_SCAN_H_
