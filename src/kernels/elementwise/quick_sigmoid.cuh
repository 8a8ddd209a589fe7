// The sigmoid that every elementwise kernel gives to an instruction of fp16.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_QUICK_SIGMOID_CUH_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_QUICK_SIGMOID_CUH_

#include <numbers>

#include "src/kernels/device/quick_gelu.cuh"

namespace graphlease::kernels {

// Errs by a few parts in a million.
__device__ inline float QuickSigmoid(float x) {
  float sigmoid;
  asm("rcp.approx.ftz.f32 %0, %1;"
      : "=f"(sigmoid)
      : "f"(1 + QuickExp2(x * -std::numbers::log2e_v<float>)));
  return sigmoid;
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_QUICK_SIGMOID_CUH_
