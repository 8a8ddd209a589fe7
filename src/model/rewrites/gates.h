// Finds a gated activation, such as SwiGLU, in an elementwise program.

#ifndef GRAPHLEASE_SRC_MODEL_REWRITES_GATES_H_
#define GRAPHLEASE_SRC_MODEL_REWRITES_GATES_H_

#include <optional>

#include "src/model/ir/step.h"
#include "src/model/rewrites/terms.h"
#include "src/tensor/activation.h"

namespace graphlease::model {

// activation(one input), maybe times another.
struct Gated {
  Activation activation = Activation::kNone;
  int gate = 0;
  std::optional<int> other;
};

std::optional<Gated> AsGated(Monomial product);
std::optional<Gated> AsGated(const Elementwise& step);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_REWRITES_GATES_H_
