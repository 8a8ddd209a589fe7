// The program that an elementwise kernel runs for each element.

#ifndef GRAPHLEASE_SRC_OPS_EXPRESSION_H_
#define GRAPHLEASE_SRC_OPS_EXPRESSION_H_

#include <array>
#include <cstdint>
#include <vector>

#include "src/ops/data_type.h"

namespace graphlease::kernels {

enum class Opcode : uint8_t {
  // No operand.
  kInput,
  kConstant,
  // The element's row-major position in the output.
  kPosition,
  // One operand.
  kCast,
  kNeg,
  kAbs,
  kSign,
  kRelu,
  kNot,
  kBitNot,
  kIsNan,
  kIsInf,
  // One float operand. kRound takes halves to even.
  kFloor,
  kCeil,
  kRound,
  kSqrt,
  kReciprocal,
  kExp,
  kLog,
  kSin,
  kCos,
  kTanh,
  kErf,
  kSigmoid,
  kSoftplus,
  kGelu,
  kGeluTanh,
  // Two operands of one type. Integer division truncates, and gives zero for a
  // zero divisor. kMod has the divisor's sign and kFmod the dividend's. kMin
  // and kMax pass NaN on.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMod,
  kFmod,
  kPow,
  kMin,
  kMax,
  kEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  // Logical for bool, bitwise for integers.
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  // A bool condition and two values.
  kSelect,
};

struct Instruction {
  Opcode opcode = Opcode::kInput;
  // Of the result. Integers wrap to its width. 16-bit floats are carried in
  // fp32 and rounded only by kCast and by the final store.
  DataType type = DataType::kFloat32;
  // Earlier instructions; for kInput, the first names the input.
  std::array<int, 3> operands = {};
  // For kConstant: `real` if the type is a float, and `integer` if not.
  double real = 0;
  int64_t integer = 0;
};

// The last instruction gives the result.
using Expression = std::vector<Instruction>;

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_OPS_EXPRESSION_H_
