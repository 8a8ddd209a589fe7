// What each opcode computes.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_ARITHMETIC_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_ARITHMETIC_CUH_

#include <cmath>
#include <cstdint>
#include <numbers>

#include "src/kernels/device/access.cuh"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::kernels {

// These three pass NaN on, unlike fmin and fmax.
template <typename T>
__host__ __device__ T Smaller(T a, T b) {
  return a < b || a != a ? a : b;
}

template <typename T>
__host__ __device__ T Larger(T a, T b) {
  return a > b || a != a ? a : b;
}

template <typename T>
__host__ __device__ T Relu(T x) {
  return x < 0 ? 0 : x;
}

template <typename T>
__host__ __device__ T Sigmoid(T x) {
  return 1 / (1 + exp(-x));
}

// In both, adding one to erf or tanh would lose the digits of the lower tail.
template <typename T>
__host__ __device__ T Gelu(T x) {
  return T{0.5} * x * erfc(x * (-std::numbers::sqrt2_v<T> / 2));
}

template <typename T>
__host__ __device__ T GeluTanh(T x) {
  constexpr T kScale = std::numbers::sqrt2_v<T> * std::numbers::inv_sqrtpi_v<T>;
  return x /
         (1 + exp(-2 * kScale * (x + static_cast<T>(0.044715) * x * x * x)));
}

template <typename T>
__host__ __device__ T Modulo(T x, T y) {
  const T remainder = fmod(x, y);
  if (remainder == 0) return copysign(T{0}, y);
  return (remainder < 0) == (y < 0) ? remainder : remainder + y;
}

__host__ __device__ inline int64_t IntegerPower(int64_t base, int64_t exponent,
                                                bool is_signed) {
  if (is_signed && exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent; bits != 0; bits /= 2, square *= square) {
    if (bits % 2 != 0) result *= square;
  }
  return result;
}

// The two switches below are also compiled for the host, whose compiler then
// refuses an opcode that has no case.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch-enum"

// Any opcode with one or two operands but kCast. Truth is 1 or 0. It takes
// several elements so that they share one dispatch.
template <typename T, int kCount>
__host__ __device__ Packed<T, kCount> ApplyToReals(Opcode opcode,
                                                   const Packed<T, kCount>& a,
                                                   const Packed<T, kCount>& b) {
  const auto binary = [&](auto function) {
    Packed<T, kCount> result;
    for (int i = 0; i < kCount; ++i)
      result.values[i] = function(a.values[i], b.values[i]);
    return result;
  };
  const auto unary = [&](auto function) {
    return binary([&](T x, T) { return function(x); });
  };
  switch (opcode) {
    case Opcode::kNeg:
      return unary([](T x) { return -x; });
    case Opcode::kAbs:
      return unary([](T x) { return fabs(x); });
    case Opcode::kRelu:
      return unary([](T x) { return Relu(x); });
    case Opcode::kNot:
      return unary([](T x) { return x == 0; });
    case Opcode::kSqrt:
      return unary([](T x) { return sqrt(x); });
    case Opcode::kExp:
      return unary([](T x) { return exp(x); });
    case Opcode::kLog:
      return unary([](T x) { return log(x); });
    case Opcode::kErf:
      return unary([](T x) { return erf(x); });
    case Opcode::kTanh:
      return unary([](T x) { return tanh(x); });
    case Opcode::kSigmoid:
      return unary([](T x) { return Sigmoid(x); });
    case Opcode::kSin:
      return unary([](T x) { return sin(x); });
    case Opcode::kCos:
      return unary([](T x) { return cos(x); });
    case Opcode::kFloor:
      return unary([](T x) { return floor(x); });
    case Opcode::kCeil:
      return unary([](T x) { return ceil(x); });
    case Opcode::kExpm1:
      return unary([](T x) { return expm1(x); });
    case Opcode::kLog1p:
      return unary([](T x) { return log1p(x); });
    case Opcode::kTan:
      return unary([](T x) { return tan(x); });
    case Opcode::kAsin:
      return unary([](T x) { return asin(x); });
    case Opcode::kAcos:
      return unary([](T x) { return acos(x); });
    case Opcode::kAtan:
      return unary([](T x) { return atan(x); });
    case Opcode::kSinh:
      return unary([](T x) { return sinh(x); });
    case Opcode::kCosh:
      return unary([](T x) { return cosh(x); });
    case Opcode::kAsinh:
      return unary([](T x) { return asinh(x); });
    case Opcode::kAcosh:
      return unary([](T x) { return acosh(x); });
    case Opcode::kAtanh:
      return unary([](T x) { return atanh(x); });
    case Opcode::kRound:
      return unary([](T x) { return rint(x); });
    case Opcode::kIsNan:
      return unary([](T x) { return x != x; });
    case Opcode::kGelu:
      return unary([](T x) { return Gelu(x); });
    case Opcode::kGeluTanh:
      return unary([](T x) { return GeluTanh(x); });
    case Opcode::kAdd:
      return binary([](T x, T y) { return x + y; });
    case Opcode::kSub:
      return binary([](T x, T y) { return x - y; });
    case Opcode::kMul:
      return binary([](T x, T y) { return x * y; });
    case Opcode::kDiv:
      return binary([](T x, T y) { return x / y; });
    case Opcode::kRemainder:
      return binary([](T x, T y) { return fmod(x, y); });
    case Opcode::kModulo:
      return binary([](T x, T y) { return Modulo(x, y); });
    case Opcode::kPow:
      return binary([](T x, T y) { return pow(x, y); });
    case Opcode::kMin:
      return binary([](T x, T y) { return Smaller(x, y); });
    case Opcode::kMax:
      return binary([](T x, T y) { return Larger(x, y); });
    case Opcode::kEqual:
      return binary([](T x, T y) { return x == y; });
    case Opcode::kLess:
      return binary([](T x, T y) { return x < y; });
    case Opcode::kLessOrEqual:
      return binary([](T x, T y) { return x <= y; });
    case Opcode::kAnd:
      return binary([](T x, T y) { return x != 0 && y != 0; });
    case Opcode::kOr:
      return binary([](T x, T y) { return x != 0 || y != 0; });
    case Opcode::kXor:
      return binary([](T x, T y) { return (x != 0) != (y != 0); });
    case Opcode::kInput:
    case Opcode::kConstant:
    case Opcode::kCast:
    case Opcode::kShiftLeft:
    case Opcode::kShiftRight:
    case Opcode::kSelect:
      break;
  }
  return a;
}

// The same for operands of bool or an integer `type`, before wrapping.
__host__ __device__ inline int64_t ApplyToIntegers(Opcode opcode, DataType type,
                                                   int64_t a, int64_t b) {
  // Unsigned arithmetic wraps, where signed overflow is undefined.
  const uint64_t x = a;
  const uint64_t y = b;
  const bool is_signed = !IsUnsigned(type);
  const bool negative = is_signed && a < 0;
  const bool less = is_signed ? a < b : x < y;
  switch (opcode) {
    case Opcode::kNeg:
      return 0 - x;
    case Opcode::kAbs:
      return negative ? 0 - x : x;
    case Opcode::kRelu:
      return negative ? 0 : a;
    case Opcode::kNot:
      return a == 0;
    case Opcode::kIsNan:
      return 0;
    case Opcode::kAdd:
      return x + y;
    case Opcode::kSub:
      return x - y;
    case Opcode::kMul:
      return x * y;
    case Opcode::kDiv:
      if (b == 0) return 0;
      if (!is_signed) return x / y;
      return b == -1 ? 0 - x : a / b;
    case Opcode::kRemainder:
    case Opcode::kModulo: {
      if (b == 0 || (is_signed && b == -1)) return 0;
      if (!is_signed) return x % y;
      const int64_t remainder = a % b;
      const bool crosses = remainder != 0 && negative != (b < 0);
      return opcode == Opcode::kModulo && crosses ? remainder + b : remainder;
    }
    case Opcode::kPow:
      return IntegerPower(a, b, is_signed);
    case Opcode::kMin:
      return less ? a : b;
    case Opcode::kMax:
      return less ? b : a;
    case Opcode::kEqual:
      return a == b;
    case Opcode::kLess:
      return less;
    case Opcode::kLessOrEqual:
      return less || a == b;
    case Opcode::kAnd:
      return a & b;
    case Opcode::kOr:
      return a | b;
    case Opcode::kXor:
      return a ^ b;
    case Opcode::kShiftLeft:
      return y < 64 ? x << y : 0;
    case Opcode::kShiftRight:
      if (y >= 64) return negative ? -1 : 0;
      return is_signed ? a >> y : x >> y;
    case Opcode::kInput:
    case Opcode::kConstant:
    case Opcode::kCast:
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
  return a;
}

#pragma GCC diagnostic pop

__device__ inline int64_t WrapTo(int64_t value, DataType type) {
  switch (type) {
    case DataType::kBool:
      return value != 0;
    case DataType::kInt8:
      return static_cast<int8_t>(value);
    case DataType::kUInt8:
      return static_cast<uint8_t>(value);
    case DataType::kInt16:
      return static_cast<int16_t>(value);
    case DataType::kUInt16:
      return static_cast<uint16_t>(value);
    case DataType::kInt32:
      return static_cast<int32_t>(value);
    case DataType::kUInt32:
      return static_cast<uint32_t>(value);
    default:
      return value;
  }
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_ARITHMETIC_CUH_
