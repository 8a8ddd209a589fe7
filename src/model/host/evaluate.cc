#include "src/model/host/evaluate.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/data_type.h"
#include "src/base/expression.h"
#include "src/base/status_macros.h"
#include "src/model/host/number.h"
#include "src/model/step.h"
#include "src/model/view.h"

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
    default:
      return {};  // The operator table admits no other on floats.
  }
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
    default:
      return 0;  // The operator table admits no other on integers.
  }
}

Number LoadAt(const View& view, const HostMemory& memory, int64_t index) {
  return Load(view.type, memory(view.buffer), PositionOf(view, index));
}

void EvaluateElementwise(const Elementwise& step, const HostMemory& memory,
                         std::byte* out) {
  const Expression& program = step.expression;
  std::vector<Number> values(program.size());
  const int64_t count = step.out.count();
  for (int64_t index = 0; index < count; ++index) {
    for (size_t i = 0; i < program.size(); ++i) {
      const Instruction& instruction = program[i];
      const auto [a, b, c] = instruction.operands;
      switch (instruction.opcode) {
        case Opcode::kInput:
          values[i] = Convert(LoadAt(step.inputs[a], memory, index),
                              step.inputs[a].type, instruction.type);
          break;
        case Opcode::kConstant:
          values[i] = {instruction.real, instruction.integer};
          break;
        case Opcode::kCast:
          values[i] = Convert(values[a], program[a].type, instruction.type);
          break;
        case Opcode::kSelect:
          values[i] = values[values[a].integer != 0 ? b : c];
          break;
        default:
          values[i] =
              Apply(instruction.opcode, program[a].type, values[a], values[b]);
      }
    }
    Store(step.out.type,
          Convert(values.back(), program.back().type, step.out.type), out,
          PositionOf(step.out, index));
  }
}

absl::Status EvaluateGather(const Gather& step, const HostMemory& memory,
                            std::byte* out) {
  const Dims& dims = step.data.dims;
  const int64_t extent = dims[step.axis];
  const int64_t inner =
      ElementCount(Dims(dims.begin() + step.axis + 1, dims.end()));
  const int64_t picks = step.indices.count();
  const int64_t count = step.out.count();
  for (int64_t index = 0; index < count; ++index) {
    GL_ASSIGN_OR_RETURN(
        const int64_t pick,
        ResolveIndex(
            LoadAt(step.indices, memory, index / inner % picks).integer,
            extent));
    const int64_t outer = index / inner / picks;
    Store(step.out.type,
          LoadAt(step.data, memory,
                 (outer * extent + pick) * inner + index % inner),
          out, PositionOf(step.out, index));
  }
  return absl::OkStatus();
}

// The opcode that combines two elements, and its identity.
std::pair<Opcode, Number> Combiner(Reduction reduction, DataType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Number lowest{-kInfinity};
  Number highest{kInfinity};
  if (!IsFloat(type)) {
    const bool is_signed = !IsUnsigned(type) && type != DataType::kBool;
    const uint64_t sign_bit =
        is_signed ? uint64_t{1} << (8 * SizeOf(type) - 1) : 0;
    lowest = {.integer = Wrap(sign_bit, type)};
    highest = {.integer = Wrap(~sign_bit, type)};
  }
  switch (reduction) {
    case Reduction::kMax:
      return {Opcode::kMax, lowest};
    case Reduction::kMin:
      return {Opcode::kMin, highest};
    case Reduction::kProduct:
      return {Opcode::kMul, Convert({1}, DataType::kFloat64, type)};
    default:
      return {Opcode::kAdd, {}};
  }
}

void EvaluateReduce(const Reduce& step, const HostMemory& memory,
                    std::byte* out) {
  DataType wide = step.in.type;
  if (IsFloat(wide)) {
    wide = DataType::kFloat64;
  } else if (step.reduction == Reduction::kMean) {
    wide = IsUnsigned(wide) ? DataType::kUInt64 : DataType::kInt64;
  }
  const auto [opcode, identity] = Combiner(step.reduction, wide);
  const int64_t extent = step.in.dims.back();
  const int64_t rows = step.out.count();
  for (int64_t row = 0; row < rows; ++row) {
    Number total = identity;
    for (int64_t i = 0; i < extent; ++i) {
      total =
          Apply(opcode, wide, total, LoadAt(step.in, memory, row * extent + i));
    }
    if (step.reduction == Reduction::kMean) {
      total = Apply(Opcode::kDiv, wide, total,
                    Convert({.integer = extent}, DataType::kInt64, wide));
    }
    Store(step.out.type, total, out, PositionOf(step.out, row));
  }
}

}  // namespace

int64_t PositionOf(const View& view, int64_t index) {
  int64_t position = view.offset;
  for (int axis = view.rank() - 1; axis >= 0 && index != 0; --axis) {
    position += index % view.dims[axis] * view.strides[axis];
    index /= view.dims[axis];
  }
  return position;
}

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

absl::StatusOr<int64_t> ResolveIndex(int64_t index, int64_t extent) {
  if (index < -extent || index >= extent) {
    return absl::InvalidArgumentError(absl::StrCat(
        "index ", index, " is out of range for an extent of ", extent));
  }
  return index < 0 ? index + extent : index;
}

absl::Status Evaluate(const Operation& operation, const HostMemory& memory,
                      std::byte* out) {
  if (const auto* map = std::get_if<Elementwise>(&operation)) {
    EvaluateElementwise(*map, memory, out);
  } else if (const auto* reduce = std::get_if<Reduce>(&operation)) {
    EvaluateReduce(*reduce, memory, out);
  } else if (const auto* gather = std::get_if<Gather>(&operation)) {
    return EvaluateGather(*gather, memory, out);
  } else {
    return absl::InternalError("this step cannot be evaluated on the host");
  }
  return absl::OkStatus();
}

}  // namespace graphlease::model
