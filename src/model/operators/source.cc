// Operators whose results are known while planning.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/host/emitter.h"
#include "src/model/host/evaluate.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/number.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

absl::StatusOr<View> Integers(Lowering& op, const Dims& dims,
                              const int64_t* values) {
  return op.Generate(DataType::kInt64, dims, [values](int64_t i) {
    return Number{.integer = values[i]};
  });
}

absl::StatusOr<View> Floats(Lowering& op, const Dims& dims,
                            const float* values) {
  return op.Generate(DataType::kFloat32, dims,
                     [values](int64_t i) { return Number{values[i]}; });
}

absl::Status LowerShape(Lowering& op) {
  const Dims& dims = op.Input(0).dims;
  const int64_t rank = std::ssize(dims);
  const auto bound = [rank](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound(op.Int("start", 0));
  const int64_t end = std::max(start, bound(op.Int("end", rank)));
  return op.SetOutput(Integers(op, {end - start}, dims.data() + start));
}

absl::Status LowerSize(Lowering& op) {
  const int64_t count = op.Input(0).count();
  return op.SetOutput(Integers(op, {}, &count));
}

absl::Status CheckConstant(const Graph& /*graph*/, const Node& node) {
  if (node.attributes.size() == 1) return absl::OkStatus();
  return absl::UnimplementedError("it does not have exactly one value");
}

absl::Status LowerConstant(Lowering& op) {
  const Attribute& value = op.node().attributes.begin()->second;
  if (const auto* integer = std::get_if<int64_t>(&value))
    return op.SetOutput(Integers(op, {}, integer));
  if (const auto* real = std::get_if<float>(&value))
    return op.SetOutput(Floats(op, {}, real));
  if (const auto* list = std::get_if<std::vector<int64_t>>(&value))
    return op.SetOutput(Integers(op, {std::ssize(*list)}, list->data()));
  if (const auto* list = std::get_if<std::vector<float>>(&value))
    return op.SetOutput(Floats(op, {std::ssize(*list)}, list->data()));
  return op.SetOutput(op.draft().AddHostTensor(std::get<HostTensor>(value),
                                               op.node().outputs[0]));
}

absl::Status LowerConstantOfShape(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const Dims dims, op.Ints(0));
  const auto* value = FindAttribute<HostTensor>(op.node(), "value");
  GL_ASSIGN_OR_RETURN(
      const View scalar,
      op.Reshaped(value == nullptr
                      ? op.Scalar(DataType::kFloat32, 0)
                      : op.draft().AddHostTensor(*value, op.node().outputs[0]),
                  {}));
  return op.SetOutput(Broadcast(scalar, dims).value());
}

// As a double, which holds any length that can be planned and cannot overflow.
double RangeLength(DataType type, Number start, Number limit, Number delta) {
  if (IsFloat(type)) {
    return std::ceil(Apply(Opcode::kSub, type, limit, start).real / delta.real);
  }
  const bool rising = delta.integer > 0;
  const int64_t low = rising ? start.integer : limit.integer;
  const int64_t high = rising ? limit.integer : start.integer;
  if (high <= low) return 0;
  const uint64_t distance = static_cast<uint64_t>(high) - low;
  const uint64_t stride =
      rising ? delta.integer : -static_cast<uint64_t>(delta.integer);
  const uint64_t length = (distance - 1) / stride + 1;
  return static_cast<double>(length);
}

absl::Status LowerRange(Lowering& op) {
  const DataType type = op.Input(0).type;
  std::array<Number, 3> bounds;
  for (int i = 0; i < 3; ++i) {
    GL_ASSIGN_OR_RETURN(const View scalar, op.Reshaped(op.Input(i), {}));
    bounds[i] = op.Element(scalar, 0);
  }
  const Number start = bounds[0];
  const Number delta = bounds[2];
  if (delta.real == 0 && delta.integer == 0)
    return absl::InvalidArgumentError("its delta is zero");
  const double length = RangeLength(type, start, bounds[1], delta);
  constexpr double kMaxLength = 0x1p48;
  if (std::isnan(length) || length > kMaxLength) {
    return absl::InvalidArgumentError(absl::StrCat(
        "its length is ", length, ", and the limit is ", kMaxLength));
  }
  const DataType wide = IsFloat(type) ? DataType::kFloat64 : type;
  const Dims dims = {static_cast<int64_t>(std::max(length, 0.0))};
  if (dims[0] > kMaxTableElements) {
    const auto bound = [&](int input) {
      return Term(op, op.Reshaped(op.Input(input), {})).As(wide);
    };
    return op.SetOutput((bound(0) + Positions(op, dims, 0).As(wide) * bound(2))
                            .As(type)
                            .view());
  }
  return op.SetOutput(op.Generate(type, dims, [&](int64_t i) {
    const Number steps = Convert({.integer = i}, DataType::kInt64, wide);
    return Apply(Opcode::kAdd, wide, start,
                 Apply(Opcode::kMul, wide, steps, delta));
  }));
}

std::optional<DataType> WindowType(const Node& node) {
  return DataTypeFromOnnx(
      static_cast<int>(AttributeOr<int64_t>(node, "output_datatype", 1)));
}

absl::Status CheckWindow(const Graph& /*graph*/, const Node& node) {
  const std::optional<DataType> type = WindowType(node);
  return type && IsFloat(*type)
             ? absl::OkStatus()
             : absl::UnimplementedError("its result is not floating");
}

// a0 - a1 cos(x) + a2 cos(2x), over one period.
absl::Status LowerWindow(Lowering& op, double a0, double a1, double a2) {
  GL_ASSIGN_OR_RETURN(const int64_t size, op.IntInput(0));
  if (size < 0)
    return absl::InvalidArgumentError(absl::StrCat("its size is ", size));
  const auto period =
      static_cast<double>(op.Int("periodic", 1) == 1 ? size : size - 1);
  return op.SetOutput(
      op.Generate(WindowType(op.node()).value(), {size}, [&](int64_t i) {
        const double x = 2 * std::numbers::pi * static_cast<double>(i) / period;
        return Number{a0 - a1 * std::cos(x) + a2 * std::cos(2 * x)};
      }));
}

Operator Window(std::string_view name, absl::Status (*lower)(Lowering&)) {
  return {.name = name,
          .first_opset = 17,
          .types = TypeClass::kInteger,
          .attributes = {{"output_datatype"}, {"periodic"}},
          .host_inputs = {0},
          .check = CheckWindow,
          .lower = lower,
          .declines = "a result of integers"};
}

}  // namespace

std::vector<Operator> SourceOperators() {
  using enum AttributeKind;
  return {
      Window("BlackmanWindow",
             [](Lowering& op) { return LowerWindow(op, 0.42, 0.5, 0.08); }),
      Window("HammingWindow",
             [](Lowering& op) {
               return LowerWindow(op, 25.0 / 46, 21.0 / 46, 0);
             }),
      Window("HannWindow",
             [](Lowering& op) { return LowerWindow(op, 0.5, 0.5, 0); }),
      {.name = "Constant",
       .min_inputs = 0,
       .max_inputs = 0,
       .attributes = {{"value", kTensor},
                      {"value_int"},
                      {"value_ints", kInts},
                      {"value_float", kFloat},
                      {"value_floats", kFloats}},
       .check = CheckConstant,
       .lower = LowerConstant},
      {.name = "ConstantOfShape",
       .first_opset = 9,
       .attributes = {{"value", kTensor}},
       .host_inputs = {0},
       .lower = LowerConstantOfShape},
      {.name = "Range",
       .first_opset = 11,
       .min_inputs = 3,
       .max_inputs = 3,
       .types = TypeClass::kNumber,
       .attributes = {{"stash_type"}},
       .host_inputs = {0, 1, 2},
       .check = CheckSameTypes,
       .lower = LowerRange},
      {.name = "Shape",
       .attributes = {{"start"}, {"end"}},
       .shape_only_input = 0,
       .lower = LowerShape},
      {.name = "Size", .shape_only_input = 0, .lower = LowerSize},
  };
}

}  // namespace graphlease::model
