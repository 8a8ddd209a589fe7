// Gathers and scatters with an index for each element.
//
// Indices are int32 or int64, and count from the end when negative. They have
// the rank of `data`, and exceed it along no axis but `axis`. One out of range
// is skipped and stores 1 in `index_error`, as in Gather.

#ifndef GRAPHLEASE_SRC_KERNELS_INDEXING_SCATTER_H_
#define GRAPHLEASE_SRC_KERNELS_INDEXING_SCATTER_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/tensor.h"
#include "src/kernels/reduction/reduce_kernel.h"

namespace graphlease::kernels {

// output[a..., i, b...] = data[a..., indices[a..., i, b...], b...]
struct GatherElements {
  Input data;
  Input indices;
  int axis = 0;
  Output output;
  int32_t* index_error = nullptr;
};

// A copy of `data`, and then
// output[a..., indices[a..., i, b...], b...] = updates[a..., i, b...]
struct Scatter {
  // Absent if the output holds it already.
  std::optional<Input> data;
  Input indices;
  Input updates;
  int axis = 0;
  // Combines instead of replacing, in no fixed order. Not kMean, and only for
  // types of four or eight bytes.
  std::optional<Reduction> reduction;
  Output output;
  int32_t* index_error = nullptr;
};

absl::Status Launch(Recorder& recorder, const GatherElements& gather);
absl::Status Launch(Recorder& recorder, const Scatter& scatter);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_INDEXING_SCATTER_H_
