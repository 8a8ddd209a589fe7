// What an epilogue applies to its sums.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_ACTIVATION_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_ACTIVATION_CUH_

#include <numbers>

#include "src/kernels/device/arithmetic.cuh"
#include "src/kernels/device/quick_gelu.cuh"
#include "src/tensor/activation.h"

namespace graphlease::kernels {

// In both, `apply` takes a function and maps all of the thread's values with
// it, so that they share one branch. With kQuick, the accuracy is that of 16
// bits.
template <bool kQuick, typename Apply>
__device__ void WithImageActivation(Activation activation, Apply apply) {
  if (activation == Activation::kSilu) {
    apply([](float x) {
      return kQuick ? __fdividef(
                          x, 1 + QuickExp2(x * -std::numbers::log2e_v<float>))
                    : x * Sigmoid(x);
    });
  } else if (activation == Activation::kHardSwish) {
    apply([](float x) { return x * __saturatef(fmaf(x, 1.0F / 6, 0.5F)); });
  } else {
    apply([](float x) { return Smaller(Relu(x), 6.0F); });
  }
}

template <bool kQuick, typename Apply>
__device__ void WithActivation(Activation activation, Apply apply) {
  if (activation == Activation::kNone) return;
  if (activation == Activation::kGelu) {
    apply([](float x) { return kQuick ? QuickGelu(x) : Gelu(x); });
  } else if (activation == Activation::kRelu) {
    apply([](float x) { return Relu(x); });
  } else if (activation == Activation::kGeluTanh) {
    apply([](float x) { return kQuick ? QuickGeluTanh(x) : GeluTanh(x); });
  } else {
    WithImageActivation<kQuick>(activation, apply);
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
