// Both forms of GELU for 16-bit results. Each errs by less than a quarter of
// the distance between two fp16 values, in the lower tail too.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_QUICK_GELU_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_QUICK_GELU_CUH_

#include <numbers>

namespace graphlease::kernels {

__device__ inline float QuickExp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

// The polynomial is a minimax fit, up to 5.8, of log2 of the normal
// distribution's tail. Beyond that it keeps falling.
__device__ inline float QuickGelu(float x) {
  const float u = fabsf(x);
  float exponent = fmaf(-3.28537979e-4F, u, 5.92281995e-3F);
  exponent = fmaf(exponent, u, -4.86495085e-2F);
  exponent = fmaf(exponent, u, -0.463346481F);
  exponent = fmaf(exponent, u, -1.14976335F);
  const float tail = QuickExp2(fmaf(exponent, u, -1));
  return x * (x < 0 ? tail : 1 - tail);
}

__device__ inline float QuickGeluTanh(float x) {
  constexpr float kScale = -2 * std::numbers::sqrt2_v<float> *
                           std::numbers::inv_sqrtpi_v<float> *
                           std::numbers::log2e_v<float>;
  const float exponent = x * fmaf(x * x, 0.044715F * kScale, kScale);
  return __fdividef(x, 1 + QuickExp2(exponent));
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_QUICK_GELU_CUH_
