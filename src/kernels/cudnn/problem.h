// A convolution in cuDNN's terms.

#ifndef GRAPHLEASE_SRC_KERNELS_CUDNN_PROBLEM_H_
#define GRAPHLEASE_SRC_KERNELS_CUDNN_PROBLEM_H_

#include <array>
#include <cstdint>

#include "src/tensor/data_type.h"
#include "src/tensor/dims.h"

namespace graphlease::kernels::cudnn {

// Of every tensor, in bytes. Some engines accept less, and then fail to launch.
inline constexpr int64_t kAlignment = 16;

// All that the choice of an engine depends on. The tensors are dense, have two
// or three spatial axes, and have their channels last.
struct Problem {
  DataType type = DataType::kFloat32;
  // From `coarse` to `fine`, and without an epilogue.
  bool transposed = false;
  bool allow_tf32 = false;
  // The epilogue. The other two need the bias.
  bool bias = false;
  bool residual = false;
  bool relu = false;
  // The windows slide over `fine`, and `coarse` has a pixel for each.
  Dims fine;
  Dims coarse;
  Dims filter;
  Dims strides;
  Dims dilations;
  Dims pads_before;
  Dims pads_after;

  bool operator==(const Problem&) const = default;
};

// Also the ids by which cuDNN knows the tensors.
enum Operand : uint8_t {
  kInput,
  kFilter,
  kOutput,
  kBias,
  kResidual,
  kOperands
};

// Null for an operand that the problem lacks.
using Addresses = std::array<const void*, kOperands>;

}  // namespace graphlease::kernels::cudnn

#endif  // GRAPHLEASE_SRC_KERNELS_CUDNN_PROBLEM_H_
