// The program that an elementwise step runs on each element, shared by plans
// and kernels.
//
// Instruction i defines value i from earlier values, and the last value is
// converted to the output's type and stored. A 16-bit floating value is held
// as float32, so only kCast and the store round to 16 bits. Integers wrap to
// the width of their type.

#ifndef GRAPHLEASE_SRC_TENSOR_EXPRESSION_H_
#define GRAPHLEASE_SRC_TENSOR_EXPRESSION_H_

#include <array>
#include <cstdint>
#include <vector>

#include "src/tensor/data_type.h"

namespace graphlease {

inline constexpr int kMaxExpressionInputs = 6;
inline constexpr int kMaxExpressionLength = 16;

enum class Opcode : uint8_t {
  // No operands.
  kInput,     // Input number `operands[0]`, converted to `type`.
  kConstant,  // `real` if `type` is floating, else `integer`.
  // One operand.
  kCast,  // To an integer: toward zero. To bool: whether it is not zero.
  kNeg,
  kAbs,
  kRelu,
  kNot,
  kIsNan,
  kFloor,
  kCeil,
  kRound,  // Halves go to the even neighbour.
  // One floating operand.
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kErf,
  kSigmoid,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kGelu,
  kGeluTanh,
  // Two operands of one type. Integers divided by zero give zero.
  kAdd,
  kSub,
  kMul,
  kDiv,        // Integers: toward zero.
  kRemainder,  // Has the sign of the dividend.
  kModulo,     // Has the sign of the divisor.
  kPow,        // Integers: toward zero.
  kMin,        // NaN if either is, as is kMax.
  kMax,
  kEqual,
  kLess,
  kLessOrEqual,
  // These five take bools or integers, and work on bits.
  kAnd,
  kOr,
  kXor,
  kShiftLeft,   // A count that is negative or too large shifts all bits out.
  kShiftRight,  // Extends the sign.
  // Three operands.
  kSelect,  // operands[0] ? operands[1] : operands[2]
};

constexpr const char* NameOf(Opcode opcode) {
  constexpr std::array kNames = {
      "input",       "constant",      "cast",  "neg",   "abs",   "relu",
      "not",         "is_nan",        "floor", "ceil",  "round", "sqrt",
      "exp",         "expm1",         "log",   "log1p", "erf",   "sigmoid",
      "sin",         "cos",           "tan",   "asin",  "acos",  "atan",
      "sinh",        "cosh",          "tanh",  "asinh", "acosh", "atanh",
      "gelu",        "gelu_tanh",     "add",   "sub",   "mul",   "div",
      "remainder",   "modulo",        "pow",   "min",   "max",   "equal",
      "less",        "less_or_equal", "and",   "or",    "xor",   "shift_left",
      "shift_right", "select"};
  static_assert(kNames.size() == static_cast<int>(Opcode::kSelect) + 1);
  return kNames[static_cast<int>(opcode)];
}

constexpr bool NeedsFloats(Opcode opcode) {
  return opcode >= Opcode::kSqrt && opcode < Opcode::kAdd;
}

// Whether it takes many machine instructions.
constexpr bool IsCostly(Opcode opcode) {
  return NeedsFloats(opcode) ||
         (opcode >= Opcode::kRemainder && opcode <= Opcode::kPow);
}

// How many of an instruction's operands name earlier values.
constexpr int OperandCount(Opcode opcode) {
  if (opcode < Opcode::kCast) return 0;
  if (opcode < Opcode::kAdd) return 1;
  return opcode < Opcode::kSelect ? 2 : 3;
}

struct Instruction {
  Opcode opcode = Opcode::kConstant;
  DataType type = DataType::kFloat32;  // Of the result.
  std::array<uint8_t, 3> operands = {};
  double real = 0;
  int64_t integer = 0;
};

using Expression = std::vector<Instruction>;

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_EXPRESSION_H_
