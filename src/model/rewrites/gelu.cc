// GELU is x * (1 + f(p(x))) / 2, for f = erf or tanh and a polynomial p.
// Comparing coefficients finds it however the terms are grouped.

#include <array>
#include <cmath>
#include <numbers>
#include <optional>
#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"
#include "src/model/rewrites/dataflow.h"
#include "src/model/rewrites/match.h"
#include "src/model/rewrites/rewrites.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

constexpr int kTerms = 4;
constexpr int kMaxPolynomialDepth = 6;

// Lowest degree first.
using Polynomial = std::array<double, kTerms>;

std::optional<Polynomial> Multiply(const Polynomial& a, const Polynomial& b) {
  Polynomial product = {};
  for (int i = 0; i < kTerms; ++i) {
    for (int j = 0; j < kTerms; ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= kTerms) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

std::optional<Polynomial> AsPolynomial(const Dataflow& flow,
                                       const Operand& operand, const View& x,
                                       int depth) {
  if (operand.constant.has_value()) return Polynomial{*operand.constant};
  if (!operand.view.has_value()) return std::nullopt;
  if (SameElements(*operand.view, x)) return Polynomial{0, 1};
  const std::optional<Formula> formula =
      depth < kMaxPolynomialDepth ? Trace(flow, *operand.view) : std::nullopt;
  if (!formula.has_value()) return std::nullopt;
  std::optional<Polynomial> a =
      AsPolynomial(flow, formula->operands[0], x, depth + 1);
  const std::optional<Polynomial> b =
      AsPolynomial(flow, formula->operands[1], x, depth + 1);
  if (!a.has_value() || !b.has_value()) return std::nullopt;
  const std::optional<double> constant = formula->operands[1].constant;
  switch (formula->opcode) {
    case Opcode::kAdd:
      for (int i = 0; i < kTerms; ++i) (*a)[i] += (*b)[i];
      return a;
    case Opcode::kMul:
      return Multiply(*a, *b);
    case Opcode::kDiv:
      return constant.has_value() ? Multiply(*a, {1 / *constant})
                                  : std::nullopt;
    case Opcode::kPow: {
      const std::optional<Polynomial> square = Multiply(*a, *a);
      return constant == 3 && square.has_value() ? Multiply(*square, *a)
                                                 : std::nullopt;
    }
    default:
      return std::nullopt;
  }
}

// Allows for the model's constants having been rounded to `type`.
bool IsNear(double value, double expected, DataType type) {
  double tolerance = 1e-6;
  if (type == DataType::kFloat16) tolerance = 1e-3;
  if (type == DataType::kBFloat16) tolerance = 8e-3;
  return std::abs(value - expected) <= tolerance * expected;
}

// The kind of GELU of `x` that x * gate is, if any.
std::optional<Opcode> MatchGate(const Dataflow& flow, const View& x,
                                const Scaled& gate) {
  const std::optional<Formula> sum = Trace(flow, {gate.view}, Opcode::kAdd);
  if (!sum.has_value()) return std::nullopt;
  const std::optional<View>& term = sum->operands[0].view;
  const std::optional<double> offset = sum->operands[1].constant;
  if (!term.has_value() || !offset.has_value()) return std::nullopt;
  const Scaled curve = StripScales(flow, *term);
  if (curve.factor != *offset || gate.factor * *offset != 0.5)
    return std::nullopt;

  const bool exact = Trace(flow, {curve.view}, Opcode::kErf).has_value();
  const std::optional<Formula> call =
      Trace(flow, {curve.view}, exact ? Opcode::kErf : Opcode::kTanh);
  if (!call.has_value()) return std::nullopt;
  const std::optional<Polynomial> argument =
      AsPolynomial(flow, call->operands[0], x, 0);
  if (!argument.has_value()) return std::nullopt;
  const double slope = std::sqrt(exact ? 0.5 : 2 / std::numbers::pi);
  const Polynomial expected = {0, slope, 0, exact ? 0 : 0.044715 * slope};
  for (int i = 0; i < kTerms; ++i) {
    if (!IsNear((*argument)[i], expected[i], x.type)) return std::nullopt;
  }
  return exact ? Opcode::kGelu : Opcode::kGeluTanh;
}

std::optional<Elementwise> MatchGelu(const Dataflow& flow, const View& out) {
  const Scaled root = StripScales(flow, out);
  const std::optional<Formula> product = Trace(flow, {root.view}, Opcode::kMul);
  if (!product.has_value()) return std::nullopt;
  for (const int side : {0, 1}) {
    const std::optional<View>& left = product->operands[side].view;
    const std::optional<View>& right = product->operands[1 - side].view;
    if (!left.has_value() || !right.has_value()) return std::nullopt;
    const Scaled gate = StripScales(flow, *right);
    // A scale on the left is either the half, or a part of x.
    for (const Scaled& x :
         {Scaled{*left}, TraceScale(flow, *left).value_or(Scaled{*left})}) {
      if (const std::optional<Opcode> opcode =
              MatchGate(flow, x.view,
                        {gate.view, gate.factor * x.factor * root.factor})) {
        return Elementwise{
            {x.view}, {{Opcode::kInput, out.type}, {*opcode, out.type}}, out};
      }
    }
  }
  return std::nullopt;
}

}  // namespace

void FuseGelu(Draft& draft, const PlannerOptions& /*options*/) {
  Dataflow flow(draft);
  for (int index = 0; index < flow.size(); ++index) {
    const auto* step = flow.Get<Elementwise>(index);
    if (step == nullptr || !IsComputeFloat(step->out.type) ||
        flow.ProducerIndex(step->out) != index)
      continue;
    if (std::optional<Elementwise> gelu = MatchGelu(flow, step->out))
      flow.Replace(index, *std::move(gelu));
  }
}

}  // namespace graphlease::model
