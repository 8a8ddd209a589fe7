// Matrix products: GEMM, and GEMV for a few rows.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_MATMUL_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_MATMUL_H_

#include <cstdint>
#include <optional>
#include <tuple>

#include "src/tensor/activation.h"
#include "src/tensor/boxed.h"
#include "src/tensor/step_limits.h"
#include "src/tensor/view.h"

namespace graphlease {

// out = activation((alpha * a x b + bias) * scale + residual). `a` and `b` have
// one floating type, and the other views all have that type or all are float32.
// `a` and `b` have a unit stride along one of their last two dimensions, and
// along the other a stride no less than that one's extent. Their batch strides
// are not negative, and k is not zero. `out` and `residual` are dense, except
// that there may be gaps between their rows.
struct MatMul {
  View a;  // [batch, m, k]
  View b;  // [batch, k, n]
  float alpha = 1;
  std::optional<View> bias;      // [n], dense.
  std::optional<View> residual;  // [batch, m, n]
  Activation activation = Activation::kNone;
  View out;  // [batch, m, n], or [batch, m, n / 2] with gating.
  // Lets a library's coarse tanh form stand in for either GELU where that saves
  // a kernel.
  bool may_approximate_gelu = false;
  // The residual is added after the activation instead.
  bool adds_residual_last = false;
  Gating gating = Gating::kNone;  // Only without a scale or a residual.
  Boxed<View> scale;              // [n], dense.

  static auto Reads(auto& s) {
    return std::tie(s.a, s.b, s.bias, s.residual, s.scale);
  }
};

// How rows of bytes hold integers, low bits first, that stand for (integer -
// zero) * scale. Each block of a row has its own scale and zero.
struct Packing {
  int bits = 4;       // 2, 4 or 8.
  int64_t block = 0;  // A power of two, 16 or more.
  View scales;        // [rows, blocks], of a floating type.
  // As `scales`, or uint8 rows that are packed in the same way. Without it, the
  // zero is 2^(bits - 1).
  std::optional<View> zeros;

  static auto Reads(auto& s) { return std::tie(s.scales, s.zeros); }
};

// Unpacks the first elements of each row. All views have a last stride of one.
struct Dequantize {
  static constexpr const char* kName = "Dequantize";

  View in;  // Uint8 [rows, bytes].
  Packing packing;
  View out;  // [rows, elements], of the scales' type.

  static auto Reads(auto& s) { return std::tie(s.in, s.packing); }
};

// The normalization of a RowProduct's rows, rounded to its FactorType().
struct RowNorm {
  bool subtract_mean = true;
  float epsilon = 0;
  std::optional<View> scale;  // [k]
  std::optional<View> shift;  // [k]

  static auto Reads(auto& s) { return std::tie(s.scale, s.shift); }
};

// out = activation(alpha * norm(a) x b + bias + residual), for kMaxProductRows
// rows or fewer. `b`, `bias`, and the norm's scale and shift are weights. Each
// view has its own type among float16, bfloat16 and float32, and all but `b` a
// last stride of one.
struct RowProduct {
  View a;               // [m, k]. Of FactorType(), unless it is normalized.
  Boxed<RowNorm> norm;  // Only if NormalizedRowsFit.
  View b;               // [k, n], or with `packing` uint8 [n, bytes].
  // Weights, of 4 or 8 bits with packed zeros. k is a multiple of 16.
  Boxed<Packing> packing;
  float alpha = 1;
  std::optional<View> bias;      // [n]
  std::optional<View> residual;  // [m, n]
  Activation activation = Activation::kNone;
  Gating gating = Gating::kNone;
  View out;  // [m, n], or [m, n / 2] with gating.

  static auto Reads(auto& s) {
    return std::tie(s.a, s.b, s.packing, s.norm, s.bias, s.residual);
  }
};

// The type in which it multiplies.
inline DataType FactorType(const RowProduct& step) {
  return step.packing ? step.packing->scales.type : step.b.type;
}
inline int64_t ColumnCount(const RowProduct& step) {
  return step.b.dims[step.packing ? 0 : 1];
}

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_MATMUL_H_
