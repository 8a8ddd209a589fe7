// What a plan is made for: the options, and the inputs of one run.

#ifndef GRAPHLEASE_SRC_MODEL_IR_OPTIONS_H_
#define GRAPHLEASE_SRC_MODEL_IR_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "src/model/ir/tensor.h"

namespace graphlease::model {

enum class Precision : uint8_t {
  kModel,  // The model's own types.
  // Float32 GEMMs, convolutions and attention take 16-bit operands wherever
  // that is safe and faster. Inputs, outputs, masks and sums stay float32.
  kFloat16,
  kBFloat16,
};

struct PlannerOptions {
  Precision precision = Precision::kModel;
  // Whether the executor will round float32 products to TF32.
  bool use_tf32 = true;
  // Lets a 16-bit GEMM use a library's tanh form of GELU.
  bool approximate_gelu = false;
  // Names from RewriteNames(), or "all".
  std::vector<std::string> disabled_rewrites;
};

struct PlanInput {
  Dims dims;
  // The dense value in host memory, for those in HostInputs(graph); otherwise
  // ignored. It is copied, and needs no alignment.
  std::span<const std::byte> value;
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_IR_OPTIONS_H_
