// The positions of the largest or smallest elements along the last axis.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_TOP_K_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_TOP_K_H_

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/tensor.h"

namespace graphlease::kernels {

// The best comes first, and of equals the earlier. NaN is the largest value.
struct TopK {
  Input input;
  // Int64, with the input's dims but for the last, which is k and has a stride
  // of one.
  Output positions;
  bool largest = true;
};

absl::Status Launch(Recorder& recorder, const TopK& top);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_TOP_K_H_
