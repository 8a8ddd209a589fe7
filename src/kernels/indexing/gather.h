// Picks slices of a tensor by index.

#ifndef GRAPHLEASE_SRC_KERNELS_INDEXING_GATHER_H_
#define GRAPHLEASE_SRC_KERNELS_INDEXING_GATHER_H_

#include <cstdint>

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/tensor.h"

namespace graphlease::kernels {

// output[a..., i..., b...] = data[a..., indices[i...], b...], for any type.
struct Gather {
  Input data;
  // int32 or int64. A negative index counts from the end.
  Input indices;
  int axis = 0;
  Output output;
  // An index out of range yields zeros and stores 1 here, unless this is null.
  // Device memory, or mapped host memory.
  int32_t* index_error = nullptr;
};

absl::Status Launch(Recorder& recorder, const Gather& gather);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_INDEXING_GATHER_H_
