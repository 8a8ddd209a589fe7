// Batched matrix products with fused epilogues.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_MATMUL_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_MATMUL_H_

#include <cstddef>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "graphlease/recorder.h"
#include "src/kernels/launch/tensor.h"
#include "src/tensor/activation.h"

namespace graphlease::kernels {

// output = activation(alpha * a x b + bias + residual), accumulated in fp32.
// All tensors have one type: fp32, fp16 or bf16. Fastest when each matrix has
// one stride of 1, its other strides and its start are multiples of 16 bytes,
// and the output's last stride is 1. Only `residual` may be the output.
struct MatMul {
  // [batch..., m, k] and [batch..., k, n]; broadcast with zero strides.
  Input a;
  Input b;
  // [batch..., m, n].
  Output output;
  float alpha = 1.0F;
  // [n].
  std::optional<Input> bias;
  // Has the output's dims.
  std::optional<Input> residual;
  Activation activation = Activation::kNone;
  bool allow_tf32 = true;
  // Lets a 16-bit product that goes to cuBLASLt use its tanh epilogue for
  // kGelu, instead of a second kernel. The two differ by up to 5e-4.
  bool may_approximate_gelu = false;
  // Promises that no work still queued writes `b`, which may then be read while
  // earlier kernels run.
  bool b_is_constant = false;
  // Device memory that later work will read, such as the next product's b. It
  // may be brought into the cache meanwhile.
  std::span<const std::byte> upcoming;
};

absl::Status Launch(Recorder& recorder, const MatMul& matmul);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_MATMUL_H_
