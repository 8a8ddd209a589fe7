// The activations of the GEMV kernels.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_ACTIVATION_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_ACTIVATION_CUH_

#include "src/kernels/device/arithmetic.cuh"
#include "src/tensor/activation.h"

namespace graphlease::kernels {

// `activation` is not kNone.
__device__ inline float Activate(Activation activation, float x) {
  if (activation <= Activation::kSilu) {
    const float silu = __fdividef(x, 1 + __expf(-x));
    return activation == Activation::kSilu ? silu : Relu(x);
  }
  return activation == Activation::kGelu ? Gelu(x) : GeluTanh(x);
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_ACTIVATION_CUH_
