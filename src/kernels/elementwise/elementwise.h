// One kernel for any elementwise expression; also copies, casts and fills.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_ELEMENTWISE_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_ELEMENTWISE_H_

#include <vector>

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/tensor.h"
#include "src/tensor/expression.h"

namespace graphlease::kernels {

struct Elementwise {
  // Each has the output's dims; broadcast with zero strides.
  std::vector<Input> inputs;
  // Its result is converted to the output's type.
  Expression expression;
  Output output;
};

absl::Status Launch(Recorder& recorder, const Elementwise& elementwise);

// Copies between views of equal dims, converting the type if it differs.
absl::Status Copy(Recorder& recorder, const Input& from, const Output& to);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_ELEMENTWISE_H_
