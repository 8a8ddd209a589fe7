// The steps that read or write where a tensor of indices says.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_INDEXING_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_INDEXING_H_

#include <optional>
#include <tuple>

#include "src/tensor/reduction.h"
#include "src/tensor/view.h"

namespace graphlease {

// ONNX's Gather. Indices are int32 or int64, and count from the end when
// negative. One out of range must fail the run. `out` is dense.
struct Gather {
  View data;
  View indices;
  int axis = 0;
  View out;

  static auto Reads(auto& s) { return std::tie(s.data, s.indices); }
};

// ONNX's GatherElements, with indices as in Gather. `out` is dense.
struct GatherElements {
  View data;
  View indices;
  int axis = 0;
  View out;

  static auto Reads(auto& s) { return std::tie(s.data, s.indices); }
};

// ONNX's ScatterElements, with indices as in Gather. `out` has any strides.
struct Scatter {
  View data;
  View indices;
  View updates;
  int axis = 0;
  // Not kMean, and only for types of four or eight bytes.
  std::optional<Reduction> reduction;
  View out;

  static auto Reads(auto& s) { return std::tie(s.data, s.indices, s.updates); }
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_INDEXING_H_
