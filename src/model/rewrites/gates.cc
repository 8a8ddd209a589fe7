#include "src/model/rewrites/gates.h"

#include <algorithm>
#include <optional>

#include "src/tensor/expression.h"

namespace graphlease::model {

std::optional<Gated> AsGated(Monomial product) {
  if (product.coefficient != 1) return std::nullopt;
  auto& factors = product.factors;
  const auto take = [&factors](const auto& wanted) -> std::optional<Factor> {
    const auto found = std::ranges::find_if(factors, wanted);
    if (found == factors.end()) return std::nullopt;
    const Factor factor = *found;
    factors.erase(found);
    return factor;
  };
  const std::optional<Factor> function =
      take([](Factor factor) { return factor.opcode != Opcode::kInput; });
  if (!function.has_value()) return std::nullopt;
  Gated gated = {.gate = function->input};
  const auto is_gate = [&gated](Factor factor) {
    return factor == Factor{Opcode::kInput, gated.gate};
  };
  if (function->opcode == Opcode::kRelu) {
    gated.activation = Activation::kRelu;
  } else if (function->opcode == Opcode::kGelu) {
    gated.activation = Activation::kGelu;
  } else if (function->opcode == Opcode::kGeluTanh) {
    gated.activation = Activation::kGeluTanh;
  } else if (function->opcode == Opcode::kSigmoid && take(is_gate)) {
    gated.activation = Activation::kSilu;
  } else {
    return std::nullopt;
  }
  if (factors.empty()) return gated;
  if (factors.size() > 1 || factors[0].opcode != Opcode::kInput)
    return std::nullopt;
  gated.other = factors[0].input;
  return gated;
}

std::optional<Gated> AsGated(const Elementwise& step) {
  const std::optional<Polynomial> sum = AsPolynomial(step);
  if (!sum.has_value() || sum->size() != 1) return std::nullopt;
  return AsGated(sum->front());
}

}  // namespace graphlease::model
