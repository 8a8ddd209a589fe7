// The step that computes each element on its own.

#ifndef GRAPHLEASE_SRC_TENSOR_STEPS_ELEMENTWISE_H_
#define GRAPHLEASE_SRC_TENSOR_STEPS_ELEMENTWISE_H_

#include <tuple>
#include <vector>

#include "src/tensor/expression.h"
#include "src/tensor/view.h"

namespace graphlease {

// out = expression(inputs). Also the strided copy, cast and fill. All views
// have the same dims, and any types and strides.
struct Elementwise {
  std::vector<View> inputs;
  Expression expression;
  View out;

  static auto Reads(auto& s) { return std::tie(s.inputs); }
};

// Copies `from` to `to`, converting the type if they differ.
inline Elementwise MakeCopy(const View& from, const View& to) {
  return {{from}, {Instruction{Opcode::kInput, from.type}}, to};
}

inline bool IsCopy(const Elementwise& step) {
  return step.expression.size() == 1 &&
         step.expression[0].opcode == Opcode::kInput;
}

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEPS_ELEMENTWISE_H_
