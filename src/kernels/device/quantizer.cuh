// The arithmetic of ONNX's DynamicQuantizeLinear.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_QUANTIZER_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_QUANTIZER_CUH_

namespace graphlease::kernels {

// NaN if either is.
struct LargerOf {
  static constexpr float kIdentity = 0;

  __device__ float operator()(float a, float b) const {
    float larger;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
    return larger;
  }
};

// How far values reach on each side of zero.
struct Reach {
  __device__ void Add(float value) {
    above = LargerOf()(above, value);
    below = LargerOf()(below, -value);
  }

  float above = 0;
  float below = 0;
};

struct Quantizer {
  static constexpr float kTop = 255;

  __device__ explicit Quantizer(const Reach& reach) {
    const float range = reach.above + reach.below;
    scale = range == 0 ? 1 : __fdiv_rn(range, kTop);
    zero = Clamped(rintf(__fdiv_rn(reach.below, scale)));
  }

  __device__ static float Clamped(float level) {
    return fminf(fmaxf(level, 0), kTop);
  }
  __device__ float Level(float value) const {
    return Clamped(rintf(__fdiv_rn(value, scale)) + zero);
  }

  float scale;
  float zero;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_QUANTIZER_CUH_
