// What each opcode computes.

#ifndef GRAPHLEASE_SRC_OPS_DEVICE_ARITHMETIC_CUH_
#define GRAPHLEASE_SRC_OPS_DEVICE_ARITHMETIC_CUH_

#include <cmath>
#include <cstdint>
#include <numbers>

#include "src/base/data_type.h"
#include "src/base/expression.h"
#include "src/ops/device/access.cuh"

namespace graphlease::kernels {

// These three pass NaN on, unlike fmin and fmax.
template <typename T>
__device__ T Smaller(T a, T b) {
  return a < b || a != a ? a : b;
}

template <typename T>
__device__ T Larger(T a, T b) {
  return a > b || a != a ? a : b;
}

template <typename T>
__device__ T Relu(T x) {
  return x < 0 ? 0 : x;
}

template <typename T>
__device__ T Gelu(T x) {
  return T{0.5} * x * (1 + erf(x * (std::numbers::sqrt2_v<T> / 2)));
}

template <typename T>
__device__ T GeluTanh(T x) {
  constexpr T kScale = std::numbers::sqrt2_v<T> * std::numbers::inv_sqrtpi_v<T>;
  return T{0.5} * x *
         (1 + tanh(kScale * (x + static_cast<T>(0.044715) * x * x * x)));
}

// Any opcode with one or two operands but kCast. Truth is 1 or 0. It takes
// several elements so that they share one dispatch.
template <typename T, int kCount>
__device__ Lanes<T, kCount> ApplyToReals(Opcode opcode,
                                         const Lanes<T, kCount>& a,
                                         const Lanes<T, kCount>& b) {
  const auto binary = [&](auto function) {
    Lanes<T, kCount> result;
#pragma unroll
    for (int i = 0; i < kCount; ++i) result[i] = function(a[i], b[i]);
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
      return unary([](T x) { return 1 / (1 + exp(-x)); });
    case Opcode::kSin:
      return unary([](T x) { return sin(x); });
    case Opcode::kCos:
      return unary([](T x) { return cos(x); });
    case Opcode::kFloor:
      return unary([](T x) { return floor(x); });
    case Opcode::kCeil:
      return unary([](T x) { return ceil(x); });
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
    default:
      return a;
  }
}

// The same for operands of bool or an integer `type`, before wrapping.
__device__ inline int64_t ApplyToIntegers(Opcode opcode, DataType type,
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
    default:
      return a;
  }
}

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

#endif  // GRAPHLEASE_SRC_OPS_DEVICE_ARITHMETIC_CUH_
