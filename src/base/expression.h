// The program that an elementwise step runs on each element, shared by plans
// and kernels.
//
// Instruction i defines value i from earlier values, and the last value is
// converted to the output's type and stored. A 16-bit floating value is held
// as float32, so only kCast and the store round to 16 bits. Integers wrap to
// the width of their type.

#ifndef GRAPHLEASE_SRC_BASE_EXPRESSION_H_
#define GRAPHLEASE_SRC_BASE_EXPRESSION_H_

#include <array>
#include <cstdint>
#include <vector>

#include "src/base/data_type.h"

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
  kSqrt,
  kExp,
  kLog,
  kErf,
  kTanh,
  kSigmoid,
  kSin,
  kCos,
  kFloor,
  kCeil,
  kIsNan,
  kGelu,
  kGeluTanh,
  // Two operands of one type.
  kAdd,
  kSub,
  kMul,
  kDiv,  // Integers: toward zero, and zero for a zero divisor.
  kPow,  // Floating types only.
  kMin,  // NaN if either is, as is kMax.
  kMax,
  kEqual,
  kLess,
  kLessOrEqual,
  kAnd,
  kOr,
  kXor,
  // Three operands.
  kSelect,  // operands[0] ? operands[1] : operands[2]
};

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

#endif  // GRAPHLEASE_SRC_BASE_EXPRESSION_H_
