// The product of a few rows with a constant matrix, together with the norm
// before it and the activation or residual after it.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_H_

#include <optional>

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/tensor.h"
#include "src/tensor/step_limits.h"

namespace graphlease::kernels {

// output = activation(alpha * norm(a) x b + bias + residual)
//
// Each tensor is fp32, fp16 or bf16, and all but `b` have a last stride of one.
// `b`, `bias`, `scale` and `shift` are read while earlier kernels still run, so
// no kernel may write them. The output overlaps no input.
struct RowProduct {
  // Layer or RMS normalization, rounded to b's type. It needs
  // NormalizedRowsFit().
  struct Norm {
    bool subtract_mean = true;
    float epsilon = 0;
    std::optional<Input> scale;  // [k]
    std::optional<Input> shift;  // [k]
  };

  // [m, k], with m at most kMaxProductRows and k not zero. Of b's type unless
  // it is normalized.
  Input a;
  std::optional<Norm> norm;
  Input b;  // [k, n]
  float alpha = 1.0F;
  std::optional<Input> bias;      // [n]
  std::optional<Input> residual;  // [m, n]
  Activation activation = Activation::kNone;
  Gating gating = Gating::kNone;
  Output output;  // [m, n], or [m, n / 2] with gating.
};

absl::Status Launch(Recorder& recorder, const RowProduct& product);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_H_
