// Reads an elementwise program as a sum of products, however it is grouped.

#ifndef GRAPHLEASE_SRC_MODEL_REWRITES_TERMS_H_
#define GRAPHLEASE_SRC_MODEL_REWRITES_TERMS_H_

#include <optional>

#include "absl/container/inlined_vector.h"
#include "src/model/ir/step.h"
#include "src/tensor/expression.h"

namespace graphlease::model {

// A function of one of the step's inputs, or with kInput that input itself.
struct Factor {
  bool operator==(const Factor&) const = default;

  Opcode opcode = Opcode::kInput;
  int input = 0;
};

struct Monomial {
  double coefficient = 1;
  absl::InlinedVector<Factor, 4> factors;
};

using Polynomial = absl::InlinedVector<Monomial, 2>;

// Empty unless all is floating-point arithmetic of that form. Casts, which only
// round, are left out.
std::optional<Polynomial> AsPolynomial(const Elementwise& step);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_REWRITES_TERMS_H_
