// Activation functions that are formulas of several opcodes, and GELU.

#include <initializer_list>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

using Formula = Term (*)(const Term& x, const Node& node);

double Alpha(const Node& node, float fallback) {
  return AttributeOr(node, "alpha", fallback);
}

Term Ramp(const Term& x, double slope, double intercept) {
  return Min(Max(x * slope + intercept, 0), 1);
}

Term Celu(const Term& x, const Node& node) {
  const double alpha = Alpha(node, 1);
  return Where(x > 0, x, alpha * Map(Opcode::kExpm1, x / alpha));
}

Term Elu(const Term& x, const Node& node) {
  return Where(x < 0, Alpha(node, 1) * Map(Opcode::kExpm1, x), x);
}

Term HardSigmoid(const Term& x, const Node& node) {
  return Ramp(x, Alpha(node, 0.2F), AttributeOr(node, "beta", 0.5F));
}

Term HardSwish(const Term& x, const Node& /*node*/) {
  return x * Ramp(x, 1.0 / 6, 0.5);
}

Term LeakyRelu(const Term& x, const Node& node) {
  return Where(x < 0, x * Alpha(node, 0.01F), x);
}

// In a form whose exponential cannot overflow.
Term Softplus(const Term& x, const Node& /*node*/) {
  const Term tail =
      Map(Opcode::kLog1p, Map(Opcode::kExp, -Map(Opcode::kAbs, x)));
  return Map(Opcode::kRelu, x) + tail;
}

Term Mish(const Term& x, const Node& node) {
  return x * Map(Opcode::kTanh, Softplus(x, node));
}

Term Selu(const Term& x, const Node& node) {
  return AttributeOr(node, "gamma", 1.05070102F) *
         Where(x > 0, x, Alpha(node, 1.67326319F) * Map(Opcode::kExpm1, x));
}

Term Shrink(const Term& x, const Node& node) {
  const double bias = AttributeOr(node, "bias", 0.0F);
  const double threshold = AttributeOr(node, "lambd", 0.5F);
  return Where(x < -threshold, x + bias, Where(x > threshold, x - bias, 0));
}

Term Softsign(const Term& x, const Node& /*node*/) {
  return x / (1 + Map(Opcode::kAbs, x));
}

Term Swish(const Term& x, const Node& node) {
  return x * Map(Opcode::kSigmoid, x * Alpha(node, 1));
}

Term ThresholdedRelu(const Term& x, const Node& node) {
  return Where(x > Alpha(node, 1), x, 0);
}

template <Formula kFormula>
absl::Status LowerFormula(Lowering& op) {
  const DataType type = op.Input(0).type;
  const Term x(op, op.Input(0));
  return op.SetOutput(
      kFormula(IsFloat(type) ? x.Widened() : x.As(DataType::kFloat64),
               op.node())
          .As(type)
          .view());
}

absl::Status LowerPRelu(Lowering& op) {
  const Term x(op, op.Input(0));
  return op.SetOutput(Where(x < 0, x * Term(op, op.Input(1)), x).view());
}

absl::Status CheckGelu(const Graph& /*graph*/, const Node& node) {
  return CheckChoice(node, "approximate", {"none", "tanh"});
}

absl::Status LowerGelu(Lowering& op) {
  const Opcode opcode =
      op.Text("approximate") == "tanh" ? Opcode::kGeluTanh : Opcode::kGelu;
  return op.SetOutput(op.Map(opcode, op.Input(0).type, {op.Input(0)}));
}

Operator Entry(std::string_view name, int opset,
               absl::Status (*lower)(Lowering&),
               std::initializer_list<std::string_view> parameters = {},
               TypeClass types = TypeClass::kFloat) {
  Operator entry = {
      .name = name, .first_opset = opset, .types = types, .lower = lower};
  for (const std::string_view parameter : parameters)
    entry.attributes.push_back({parameter, AttributeKind::kFloat});
  return entry;
}

}  // namespace

std::vector<Operator> ActivationOperators() {
  return {
      Entry("Celu", 12, LowerFormula<Celu>, {"alpha"}),
      Entry("Elu", 6, LowerFormula<Elu>, {"alpha"}),
      Entry("HardSigmoid", 6, LowerFormula<HardSigmoid>, {"alpha", "beta"}),
      Entry("HardSwish", 14, LowerFormula<HardSwish>),
      Entry("LeakyRelu", 6, LowerFormula<LeakyRelu>, {"alpha"}),
      Entry("Mish", 18, LowerFormula<Mish>),
      Entry("Selu", 6, LowerFormula<Selu>, {"alpha", "gamma"}),
      Entry("Shrink", 9, LowerFormula<Shrink>, {"bias", "lambd"},
            TypeClass::kNumber),
      Entry("Softplus", 1, LowerFormula<Softplus>),
      Entry("Softsign", 1, LowerFormula<Softsign>),
      Entry("Swish", 24, LowerFormula<Swish>, {"alpha"}),
      Entry("ThresholdedRelu", 10, LowerFormula<ThresholdedRelu>, {"alpha"}),
      {.name = "Gelu",
       .first_opset = 20,
       .types = TypeClass::kFloat,
       .attributes = {{"approximate", AttributeKind::kString}},
       .check = CheckGelu,
       .lower = LowerGelu},
      {.name = "PRelu",
       .first_opset = 7,
       .min_inputs = 2,
       .max_inputs = 2,
       .types = TypeClass::kNumber,
       .check = CheckSameTypes,
       .lower = LowerPRelu},
  };
}

}  // namespace graphlease::model
