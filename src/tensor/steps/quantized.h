// The steps on 8-bit integers with a scale and a zero point.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_QUANTIZED_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_QUANTIZED_H_

#include <optional>
#include <tuple>

#include "src/tensor/activation.h"
#include "src/tensor/boxed.h"
#include "src/tensor/view.h"

namespace graphlease {

// ONNX's DynamicQuantizeLinear. All views are dense.
struct DynamicQuantize {
  static constexpr const char* kName = "DynamicQuantize";

  View in;     // Float32.
  View out;    // Uint8, of the same dims.
  View scale;  // A float32 scalar.
  View zero;   // A uint8 scalar.

  static auto Reads(auto& s) { return std::tie(s.in); }
  static auto Writes(auto& s) { return std::tie(s.out, s.scale, s.zero); }
};

// Each has the type of its operand.
struct ZeroPoints {
  View a;  // [batch, m]
  View b;  // [batch, n]

  static auto Reads(auto& s) { return std::tie(s.a, s.b); }
};

// activation(sum * (scale * other_scale) + bias), with each operation rounded
// to float32. The views are float32 [n].
struct Rescaling {
  View scale;
  std::optional<View> other_scale;
  std::optional<View> bias;
  Activation activation = Activation::kNone;

  static auto Reads(auto& s) {
    return std::tie(s.scale, s.other_scale, s.bias);
  }
};

// (a - its zero) x (b - its zero) transposed, summed in int32. The operands are
// int8 or uint8, with any strides, and k is not zero.
struct IntegerProduct {
  // The rows and the terms each have three axes, so that the windows of a
  // convolution need no copy.
  View a;                   // [batch, m0, m1, m2, k0, k1, k2]
  View b;                   // [batch, n, k]
  Boxed<ZeroPoints> zeros;  // Never empty.
  Boxed<Rescaling> rescaling;
  View out;  // [batch, m, n], dense. Float32 if it is rescaled, or else int32.

  static auto Reads(auto& s) {
    return std::tie(s.a, s.b, s.zeros, s.rescaling);
  }
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_QUANTIZED_H_
