// What the quantizing operators share.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_QUANTIZATION_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_QUANTIZATION_H_

#include "absl/status/statusor.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/term.h"

namespace graphlease::model {

// A whole float32 `level` as the nearest value of the integer `type`.
Term Saturate(const Term& level, DataType type);

// It stands for (levels - zero) * scale.
struct Quantized {
  View levels;
  View scale;
  View zero;
};

// As DynamicQuantizeLinear.
absl::StatusOr<Quantized> QuantizeDynamically(Lowering& op, const View& x);

// (a - a_zero) x (b - b_zero) as int32. Both have 8 bits and at least two
// dimensions, and the others broadcast. Each zero point broadcasts against its
// operand, and is the same for all terms of a sum.
absl::StatusOr<View> MultiplyIntegers(Lowering& op, const View& a,
                                      const View& a_zero, const View& b,
                                      const View& b_zero);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_QUANTIZATION_H_
