// Looks through views at the floating-point arithmetic around a step.

#ifndef GRAPHLEASE_SRC_MODEL_REWRITES_MATCH_H_
#define GRAPHLEASE_SRC_MODEL_REWRITES_MATCH_H_

#include <algorithm>
#include <array>
#include <optional>
#include <variant>

#include "src/model/ir/draft.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/tensor/expression.h"

namespace graphlease::model {

// Either a view or a constant.
struct Operand {
  std::optional<View> view;
  std::optional<double> constant;
};

// One opcode and its operands; kCast also stands for a plain copy. A constant
// comes second in a sum or a product.
struct Formula {
  Opcode opcode = Opcode::kCast;
  std::array<Operand, 3> operands;
};

// The formula for the elements of `view`, with operands of its dims, whatever
// reshaping, transposing or broadcasting lies between.
std::optional<Formula> Trace(const Dataflow& flow, const View& view);
// Empty unless the operand is a view whose formula has this opcode.
std::optional<Formula> Trace(const Dataflow& flow, const Operand& operand,
                             Opcode opcode);

// factor * view
struct Scaled {
  View view;
  double factor = 1;
};

// Looks through one multiplication or division by a constant.
std::optional<Scaled> TraceScale(const Dataflow& flow, const View& view);
// Looks through the few that may be in a row.
Scaled StripScales(const Dataflow& flow, const View& view);

// An elementwise step applied to all of another step's output, in order.
struct Follower {
  int index = -1;
  Opcode opcode = Opcode::kCast;
  // The second operand, if any. Its view and `out` have that output's dims.
  Operand other;
  View out;
};

// Empty unless it is that output's only reader, and fills a scratch buffer.
std::optional<Follower> SoleFollower(const Dataflow& flow, const View& out);

template <typename... Kinds>
bool IsOneOf(const Operation& operation) {
  return (std::holds_alternative<Kinds>(operation) || ...);
}

inline bool WritesImage(const Operation& operation) {
  return IsOneOf<Convolution, Pool, Resample>(operation);
}

// Of a view that has ONNX's order of dims.
bool LiesChannelsLast(const View& view);

// Lets a pass with nothing to match return before it builds anything.
template <typename T>
bool HasStep(const Draft& draft) {
  return std::ranges::any_of(draft.steps, [](const Step& step) {
    return std::holds_alternative<T>(step.operation);
  });
}

// Whether the rows that `step` unpacks are the columns of the product's `b`.
inline bool UnpacksFor(const Dequantize& step, const MatMul& product) {
  const View columns = TransposeMatrix(product.b);
  return columns.dims == step.out.dims && SameElements(columns, step.out);
}

// `view` in `dims`, if strides can express that with a last one of one.
std::optional<View> AsRows(const View& view, const Dims& dims);

// The order of its axes in which `view` goes through memory, for Permute.
Dims MemoryOrder(const View& view);

// If `copy` moves each element of its source's buffer exactly once, where they
// go, in the order in which they lie in that buffer.
std::optional<View> Destination(const Draft& draft, const Elementwise& copy);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_REWRITES_MATCH_H_
