#include "src/model/host/arithmetic.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <span>

#include "src/model/ir/number.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

Number Truth(bool value) { return {.integer = value ? 1 : 0}; }

double Gelu(double x) {
  return 0.5 * x * (1 + std::erf(x / std::numbers::sqrt2));
}

double GeluTanh(double x) {
  const double inner =
      std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return 0.5 * x * (1 + std::tanh(inner));
}

double Modulo(double a, double b) {
  const double remainder = std::fmod(a, b);
  if (remainder == 0) return std::copysign(0.0, b);
  return (remainder < 0) == (b < 0) ? remainder : remainder + b;
}

uint64_t Power(uint64_t base, uint64_t exponent) {
  if (exponent == 0) return 1;
  return Power(base * base, exponent / 2) * (exponent % 2 == 0 ? 1 : base);
}

// An opcode without a case must not compile.
#pragma GCC diagnostic error "-Wswitch-enum"

Number ApplyToFloats(Opcode opcode, double a, double b) {
  switch (opcode) {
    case Opcode::kNeg:
      return {-a};
    case Opcode::kAbs:
      return {std::abs(a)};
    case Opcode::kRelu:
      return {a < 0 ? 0 : a};
    case Opcode::kSqrt:
      return {std::sqrt(a)};
    case Opcode::kExp:
      return {std::exp(a)};
    case Opcode::kLog:
      return {std::log(a)};
    case Opcode::kErf:
      return {std::erf(a)};
    case Opcode::kTanh:
      return {std::tanh(a)};
    case Opcode::kSigmoid:
      return {1 / (1 + std::exp(-a))};
    case Opcode::kSin:
      return {std::sin(a)};
    case Opcode::kCos:
      return {std::cos(a)};
    case Opcode::kFloor:
      return {std::floor(a)};
    case Opcode::kCeil:
      return {std::ceil(a)};
    case Opcode::kExpm1:
      return {std::expm1(a)};
    case Opcode::kLog1p:
      return {std::log1p(a)};
    case Opcode::kTan:
      return {std::tan(a)};
    case Opcode::kAsin:
      return {std::asin(a)};
    case Opcode::kAcos:
      return {std::acos(a)};
    case Opcode::kAtan:
      return {std::atan(a)};
    case Opcode::kSinh:
      return {std::sinh(a)};
    case Opcode::kCosh:
      return {std::cosh(a)};
    case Opcode::kAsinh:
      return {std::asinh(a)};
    case Opcode::kAcosh:
      return {std::acosh(a)};
    case Opcode::kAtanh:
      return {std::atanh(a)};
    case Opcode::kRound:
      return {std::nearbyint(a)};
    case Opcode::kIsNan:
      return Truth(std::isnan(a));
    case Opcode::kGelu:
      return {Gelu(a)};
    case Opcode::kGeluTanh:
      return {GeluTanh(a)};
    case Opcode::kAdd:
      return {a + b};
    case Opcode::kSub:
      return {a - b};
    case Opcode::kMul:
      return {a * b};
    case Opcode::kDiv:
      return {a / b};
    case Opcode::kRemainder:
      return {std::fmod(a, b)};
    case Opcode::kModulo:
      return {Modulo(a, b)};
    case Opcode::kPow:
      return {std::pow(a, b)};
    case Opcode::kMin:
      return {a < b || std::isnan(a) ? a : b};
    case Opcode::kMax:
      return {a > b || std::isnan(a) ? a : b};
    case Opcode::kEqual:
      return Truth(a == b);
    case Opcode::kLess:
      return Truth(a < b);
    case Opcode::kLessOrEqual:
      return Truth(a <= b);
    case Opcode::kInput:
    case Opcode::kConstant:
    case Opcode::kCast:
    case Opcode::kNot:
    case Opcode::kAnd:
    case Opcode::kOr:
    case Opcode::kXor:
    case Opcode::kShiftLeft:
    case Opcode::kShiftRight:
    case Opcode::kSelect:
      break;
  }
  return {};  // The operator table admits no other on floats.
}

// Works on unsigned bits, whose overflow is defined.
uint64_t ApplyToIntegers(Opcode opcode, bool is_signed, uint64_t a,
                         uint64_t b) {
  const auto less = [is_signed](uint64_t x, uint64_t y) {
    return is_signed ? static_cast<int64_t>(x) < static_cast<int64_t>(y)
                     : x < y;
  };
  const auto magnitude = [&less](uint64_t x) { return less(x, 0) ? -x : x; };
  switch (opcode) {
    case Opcode::kNeg:
      return -a;
    case Opcode::kAbs:
      return magnitude(a);
    case Opcode::kRelu:
      return less(a, 0) ? 0 : a;
    case Opcode::kNot:
      return a == 0 ? 1 : 0;
    case Opcode::kAdd:
      return a + b;
    case Opcode::kSub:
      return a - b;
    case Opcode::kMul:
      return a * b;
    case Opcode::kDiv: {
      const uint64_t quotient = b == 0 ? 0 : magnitude(a) / magnitude(b);
      return less(a, 0) == less(b, 0) ? quotient : -quotient;
    }
    case Opcode::kRemainder:
    case Opcode::kModulo: {
      if (b == 0) return 0;
      const uint64_t remainder =
          a - b * ApplyToIntegers(Opcode::kDiv, is_signed, a, b);
      const bool crosses = remainder != 0 && less(a, 0) != less(b, 0);
      return opcode == Opcode::kModulo && crosses ? remainder + b : remainder;
    }
    case Opcode::kPow:
      return less(b, 0) && magnitude(a) != 1 ? 0 : Power(a, b);
    case Opcode::kMin:
      return less(a, b) ? a : b;
    case Opcode::kMax:
      return less(a, b) ? b : a;
    case Opcode::kEqual:
      return a == b ? 1 : 0;
    case Opcode::kLess:
      return less(a, b) ? 1 : 0;
    case Opcode::kLessOrEqual:
      return less(b, a) ? 0 : 1;
    case Opcode::kAnd:
      return a & b;
    case Opcode::kOr:
      return a | b;
    case Opcode::kXor:
      return a ^ b;
    case Opcode::kShiftLeft:
      return b < 64 ? a << b : 0;
    case Opcode::kShiftRight: {
      const uint64_t fill = less(a, 0) ? ~uint64_t{0} : 0;
      return b < 64 ? ((a ^ fill) >> b) ^ fill : fill;
    }
    case Opcode::kInput:
    case Opcode::kConstant:
    case Opcode::kCast:
    case Opcode::kIsNan:
    case Opcode::kFloor:
    case Opcode::kCeil:
    case Opcode::kRound:
    case Opcode::kSqrt:
    case Opcode::kExp:
    case Opcode::kExpm1:
    case Opcode::kLog:
    case Opcode::kLog1p:
    case Opcode::kErf:
    case Opcode::kSigmoid:
    case Opcode::kSin:
    case Opcode::kCos:
    case Opcode::kTan:
    case Opcode::kAsin:
    case Opcode::kAcos:
    case Opcode::kAtan:
    case Opcode::kSinh:
    case Opcode::kCosh:
    case Opcode::kTanh:
    case Opcode::kAsinh:
    case Opcode::kAcosh:
    case Opcode::kAtanh:
    case Opcode::kGelu:
    case Opcode::kGeluTanh:
    case Opcode::kSelect:
      break;
  }
  return 0;  // The operator table admits no other on integers.
}

}  // namespace

Number Apply(Opcode opcode, DataType type, Number a, Number b) {
  if (!IsFloat(type)) {
    return {.integer = Wrap(ApplyToIntegers(opcode, !IsUnsigned(type),
                                            a.integer, b.integer),
                            type)};
  }
  Number result = ApplyToFloats(opcode, a.real, b.real);
  if (type != DataType::kFloat64) result.real = static_cast<float>(result.real);
  return result;
}

// Flattened, so that the loop makes no call for integers.
[[gnu::flatten]] void ApplyToEach(Opcode opcode, DataType type, const Number* a,
                                  const Number* b, std::span<Number> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = type == DataType::kInt64
                     ? Number{.integer = static_cast<int64_t>(ApplyToIntegers(
                                  opcode, true, a[i].integer, b[i].integer))}
                     : Apply(opcode, type, a[i], b[i]);
  }
}

}  // namespace graphlease::model
