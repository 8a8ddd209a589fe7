// What an epilogue applies to its sums.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_ACTIVATION_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_ACTIVATION_CUH_

#include <cmath>
#include <numbers>

#include "src/kernels/device/arithmetic.cuh"
#include "src/kernels/device/quick_gelu.cuh"
#include "src/tensor/activation.h"

namespace graphlease::kernels {

// Passes NaN on.
__device__ inline float ClipFromZero(float x, float high) {
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(high));
  return x;
}

// `apply` takes a function and maps all of the thread's values with it, so that
// they share one branch. With kQuick, the accuracy is that of 16 bits.
//
// A GEMM unrolls this many times, so activations share code where they can.
template <bool kQuick, typename Apply>
__device__ void WithActivation(Activation activation, Apply apply) {
  if (activation == Activation::kNone) return;
  if (activation == Activation::kGelu) {
    apply([](float x) { return kQuick ? QuickGelu(x) : Gelu(x); });
  } else if (activation == Activation::kRelu ||
             activation == Activation::kRelu6) {
    const float high = activation == Activation::kRelu ? INFINITY : 6;
    apply([high](float x) { return ClipFromZero(x, high); });
  } else if (activation == Activation::kHardSwish) {
    apply([](float x) { return x * __saturatef(fmaf(x, 1.0F / 6, 0.5F)); });
  } else {
    // Both are x * sigmoid(linear * x + cubic * x^3). A cubic of zero would
    // make NaN of an infinite x.
    constexpr float kScale =
        2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
    constexpr float kSign = kQuick ? -std::numbers::log2e_v<float> : -1;
    const bool is_silu = activation == Activation::kSilu;
    const float linear = is_silu ? kSign : kSign * kScale;
    const float cubic = is_silu ? kSign * 1e-30F : 0.044715F * (kSign * kScale);
    apply([=](float x) {
      const float exponent = x * fmaf(x * x, cubic, linear);
      return kQuick ? __fdividef(x, 1 + QuickExp2(exponent))
                    : x / (1 + expf(exponent));
    });
  }
}

template <bool kQuick, int kCount>
__device__ void ApplyActivation(Activation activation,
                                float (&values)[kCount]) {
  WithActivation<kQuick>(activation, [&](auto function) {
#pragma unroll
    for (float& value : values) value = function(value);
  });
}

// An elementwise GELU of fp16 values takes the form of a GEMM's epilogue.
// Returns whether the step is one.
template <int kCount>
__device__ bool ApplyIfQuickGelu(Opcode opcode, DataType type,
                                 float (&values)[kCount]) {
  if (type != DataType::kFloat16) return false;
  if (opcode == Opcode::kGelu) {
    ApplyActivation<true>(Activation::kGelu, values);
  } else if (opcode == Opcode::kGeluTanh) {
    ApplyActivation<true>(Activation::kGeluTanh, values);
  }
  return opcode == Opcode::kGelu || opcode == Opcode::kGeluTanh;
}

__device__ inline float Activated(Activation activation, float x) {
  WithActivation<false>(activation, [&](auto function) { x = function(x); });
  return x;
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_ACTIVATION_CUH_
