// Arithmetic, comparison, logic and casts, all with NumPy's broadcasting.

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "src/base/status_macros.h"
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

template <Opcode kOpcode>
absl::Status LowerUnary(Lowering& op) {
  return op.SetOutput(op.Map(kOpcode, op.Input(0).type, {op.Input(0)}));
}

absl::Status Fold(Lowering& op, Opcode opcode) {
  View result = op.Input(0);
  for (int i = 1; i < op.input_count(); ++i) {
    GL_ASSIGN_OR_RETURN(result,
                        op.Map(opcode, result.type, {result, op.Input(i)}));
  }
  return op.SetOutput(result);
}

template <Opcode kOpcode>
absl::Status LowerFold(Lowering& op) {
  return Fold(op, kOpcode);
}

template <Opcode kOpcode>
absl::Status LowerSwapped(Lowering& op) {
  return op.SetOutput(
      op.Map(kOpcode, op.Input(0).type, {op.Input(1), op.Input(0)}));
}

absl::Status LowerReciprocal(Lowering& op) {
  const View& x = op.Input(0);
  return op.SetOutput(op.Map(Opcode::kDiv, x.type, {op.Scalar(x.type, 1), x}));
}

absl::Status LowerSign(Lowering& op) {
  const Term x(op, op.Input(0));
  return op.SetOutput(Where(x > 0, 1, Where(x < 0, -1, x)).view());
}

absl::Status LowerIsInf(Lowering& op) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Term x(op, op.Input(0));
  const bool positive = op.Int("detect_positive", 1) != 0;
  const bool negative = op.Int("detect_negative", 1) != 0;
  if (!positive && !negative) return op.SetOutput((x > kInfinity).view());
  return op.SetOutput(Equal(positive && negative ? Map(Opcode::kAbs, x) : x,
                            positive ? kInfinity : -kInfinity)
                          .view());
}

absl::Status LowerBitwiseNot(Lowering& op) {
  return op.SetOutput(Map(Opcode::kXor, Term(op, op.Input(0)), -1).view());
}

absl::Status LowerMean(Lowering& op) {
  Term sum = Term(op, op.Input(0)).Widened();
  for (int i = 1; i < op.input_count(); ++i) sum = sum + Term(op, op.Input(i));
  return op.SetOutput((sum / op.input_count()).As(op.Input(0).type).view());
}

absl::Status LowerMod(Lowering& op) {
  return Fold(op,
              op.Int("fmod", 0) != 0 ? Opcode::kRemainder : Opcode::kModulo);
}

absl::Status CheckBitShift(const Graph& graph, const Node& node) {
  GL_RETURN_IF_ERROR(CheckChoice(node, "direction", {"LEFT", "RIGHT"}));
  return CheckSameTypes(graph, node);
}

absl::Status LowerBitShift(Lowering& op) {
  return Fold(op, op.Text("direction") == "RIGHT" ? Opcode::kShiftRight
                                                  : Opcode::kShiftLeft);
}

absl::Status LowerPow(Lowering& op) {
  const View& base = op.Input(0);
  const View& exponent = op.Input(1);
  if (exponent.count() == 1 && exponent.rank() <= base.rank() &&
      op.IsOnHost(exponent)) {
    const Number power = op.Element(exponent, 0);
    if (power.real == 2 || power.integer == 2) {
      return op.SetOutput(op.Map(Opcode::kMul, base.type, {base, base}));
    }
  }
  // Rounding the exponent to the base's type could change its parity.
  DataType type = base.type;
  if (!IsFloat(type)) {
    type = IsFloat(exponent.type) ? DataType::kFloat64 : DataType::kInt64;
  } else if (exponent.type != type && type != DataType::kFloat64) {
    type = exponent.type == DataType::kFloat64 ? DataType::kFloat64
                                               : DataType::kFloat32;
  }
  GL_ASSIGN_OR_RETURN(const View power,
                      op.Map(Opcode::kPow, type, {base, exponent}));
  return op.SetOutput(op.Cast(power, base.type));
}

absl::Status LowerClip(Lowering& op) {
  View result = op.Input(0);
  for (const int bound : {1, 2}) {
    if (!op.HasInput(bound)) continue;
    GL_ASSIGN_OR_RETURN(const View limit, op.Reshaped(op.Input(bound), {}));
    GL_ASSIGN_OR_RETURN(result, op.Map(bound == 1 ? Opcode::kMax : Opcode::kMin,
                                       result.type, {result, limit}));
  }
  return op.SetOutput(result);
}

// Whether a short `condition` is known while planning to be `truth` throughout.
bool IsAlways(const Lowering& op, const View& condition, bool truth) {
  constexpr int64_t kMostElements = 4096;
  const int64_t count = condition.count();
  if (count > kMostElements || !op.IsOnHost(condition)) return false;
  for (int64_t i = 0; i < count; ++i) {
    if ((op.Element(condition, i).integer != 0) != truth) return false;
  }
  return true;
}

absl::Status LowerWhere(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const View result,
                      op.Map(Opcode::kSelect, op.Input(1).type,
                             {op.Input(0), op.Input(1), op.Input(2)}));
  // A guard that never applies would keep the steps around it from fusing.
  for (const int input : {1, 2}) {
    if (IsAlways(op, op.Input(0), input == 1))
      return op.SetOutput(Broadcast(op.Input(input), result.dims).value());
  }
  return op.SetOutput(result);
}

std::optional<DataType> CastTarget(const Node& node) {
  return DataTypeFromOnnx(AttributeOr<int64_t>(node, "to", 0));
}

absl::Status CheckCast(const Graph& /*graph*/, const Node& node) {
  if (CastTarget(node).has_value()) return absl::OkStatus();
  return absl::UnimplementedError("the type to cast to is not supported");
}

absl::Status LowerCast(Lowering& op) {
  return op.SetOutput(op.Cast(op.Input(0), CastTarget(op.node()).value()));
}

absl::Status LowerCastLike(Lowering& op) {
  return op.SetOutput(op.Cast(op.Input(0), op.Input(1).type));
}

using LowerFunction = absl::Status (*)(Lowering&);

Operator Unary(std::string_view name, int opset, TypeClass types,
               LowerFunction lower) {
  return {.name = name, .first_opset = opset, .types = types, .lower = lower};
}

Operator Binary(std::string_view name, int opset, TypeClass types,
                LowerFunction lower) {
  return {.name = name,
          .first_opset = opset,
          .min_inputs = 2,
          .max_inputs = 2,
          .types = types,
          .check = CheckSameTypes,
          .lower = lower};
}

Operator Variadic(std::string_view name, LowerFunction lower) {
  return {.name = name,
          .first_opset = 8,
          .max_inputs = kVariadic,
          .types = TypeClass::kNumber,
          .check = CheckSameTypes,
          .lower = lower};
}

}  // namespace

std::vector<Operator> ElementwiseOperators() {
  using enum TypeClass;
  // These two matter only to the 8-bit floats, which are declined by type.
  const AttributeSpec saturate = {"saturate"};
  const AttributeSpec round_mode = {"round_mode", AttributeKind::kString};
  return {
      Unary("Abs", 6, kNumber, LowerUnary<Opcode::kAbs>),
      Unary("Acos", 7, kFloat, LowerUnary<Opcode::kAcos>),
      Unary("Acosh", 9, kFloat, LowerUnary<Opcode::kAcosh>),
      Unary("Asin", 7, kFloat, LowerUnary<Opcode::kAsin>),
      Unary("Asinh", 9, kFloat, LowerUnary<Opcode::kAsinh>),
      Unary("Atan", 7, kFloat, LowerUnary<Opcode::kAtan>),
      Unary("Atanh", 9, kFloat, LowerUnary<Opcode::kAtanh>),
      Unary("BitwiseNot", 18, kInteger, LowerBitwiseNot),
      Unary("Ceil", 6, kFloat, LowerUnary<Opcode::kCeil>),
      Unary("Cos", 7, kFloat, LowerUnary<Opcode::kCos>),
      Unary("Cosh", 9, kFloat, LowerUnary<Opcode::kCosh>),
      Unary("Erf", 9, kFloat, LowerUnary<Opcode::kErf>),
      Unary("Exp", 6, kFloat, LowerUnary<Opcode::kExp>),
      Unary("Floor", 6, kFloat, LowerUnary<Opcode::kFloor>),
      Unary("IsNaN", 9, kFloat, LowerUnary<Opcode::kIsNan>),
      Unary("Log", 6, kFloat, LowerUnary<Opcode::kLog>),
      Unary("Neg", 6, kNumber, LowerUnary<Opcode::kNeg>),
      Unary("Not", 1, kBool, LowerUnary<Opcode::kNot>),
      Unary("Reciprocal", 6, kFloat, LowerReciprocal),
      Unary("Relu", 6, kNumber, LowerUnary<Opcode::kRelu>),
      Unary("Round", 11, kFloat, LowerUnary<Opcode::kRound>),
      Unary("Sigmoid", 6, kFloat, LowerUnary<Opcode::kSigmoid>),
      Unary("Sign", 9, kNumber, LowerSign),
      Unary("Sin", 7, kFloat, LowerUnary<Opcode::kSin>),
      Unary("Sinh", 9, kFloat, LowerUnary<Opcode::kSinh>),
      Unary("Sqrt", 6, kFloat, LowerUnary<Opcode::kSqrt>),
      Unary("Tan", 7, kFloat, LowerUnary<Opcode::kTan>),
      Unary("Tanh", 6, kFloat, LowerUnary<Opcode::kTanh>),
      Binary("Add", 7, kNumber, LowerFold<Opcode::kAdd>),
      Binary("And", 7, kBool, LowerFold<Opcode::kAnd>),
      Binary("BitwiseAnd", 18, kInteger, LowerFold<Opcode::kAnd>),
      Binary("BitwiseOr", 18, kInteger, LowerFold<Opcode::kOr>),
      Binary("BitwiseXor", 18, kInteger, LowerFold<Opcode::kXor>),
      Binary("Div", 7, kNumber, LowerFold<Opcode::kDiv>),
      Binary("Equal", 7, kAny, LowerFold<Opcode::kEqual>),
      Binary("Greater", 7, kNumber, LowerSwapped<Opcode::kLess>),
      Binary("GreaterOrEqual", 12, kNumber, LowerSwapped<Opcode::kLessOrEqual>),
      Binary("Less", 7, kNumber, LowerFold<Opcode::kLess>),
      Binary("LessOrEqual", 12, kNumber, LowerFold<Opcode::kLessOrEqual>),
      Binary("Mul", 7, kNumber, LowerFold<Opcode::kMul>),
      Binary("Or", 7, kBool, LowerFold<Opcode::kOr>),
      Binary("Sub", 7, kNumber, LowerFold<Opcode::kSub>),
      Binary("Xor", 7, kBool, LowerFold<Opcode::kXor>),
      Variadic("Max", LowerFold<Opcode::kMax>),
      Variadic("Mean", LowerMean),
      Variadic("Min", LowerFold<Opcode::kMin>),
      Variadic("Sum", LowerFold<Opcode::kAdd>),
      {.name = "BitShift",
       .first_opset = 11,
       .min_inputs = 2,
       .max_inputs = 2,
       .types = kInteger,
       .attributes = {{"direction", AttributeKind::kString}},
       .check = CheckBitShift,
       .lower = LowerBitShift},
      {.name = "Cast",
       .first_opset = 6,
       .attributes = {{"to"}, saturate, round_mode},
       .check = CheckCast,
       .lower = LowerCast},
      {.name = "CastLike",
       .first_opset = 15,
       .min_inputs = 2,
       .max_inputs = 2,
       .attributes = {saturate, round_mode},
       .shape_only_input = 1,
       .lower = LowerCastLike},
      {.name = "Clip",
       .first_opset = 11,
       .max_inputs = 3,
       .types = kNumber,
       .check = CheckSameTypes,
       .lower = LowerClip},
      {.name = "IsInf",
       .first_opset = 10,
       .types = kFloat,
       .attributes = {{"detect_negative"}, {"detect_positive"}},
       .lower = LowerIsInf},
      {.name = "Mod",
       .first_opset = 10,
       .min_inputs = 2,
       .max_inputs = 2,
       .types = kNumber,
       .attributes = {{"fmod"}},
       .check = CheckSameTypes,
       .lower = LowerMod},
      {.name = "Pow",
       .first_opset = 7,
       .min_inputs = 2,
       .max_inputs = 2,
       .types = kNumber,
       .lower = LowerPow},
      {.name = "Where",
       .first_opset = 9,
       .min_inputs = 3,
       .max_inputs = 3,
       .types = kBool,
       .lower = LowerWhere},
  };
}

}  // namespace graphlease::model
