// Linear quantization to and from integers of 8 bits or more.

#include "src/model/operators/quantization.h"

#include <cmath>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/number.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// A scale or zero point, laid out to broadcast against the first input.
absl::StatusOr<View> Spread(Lowering& op, const View& parameter) {
  if (parameter.count() == 1) return op.Reshaped(parameter, {});
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(op.Int("axis", 1), x.rank()));
  const int64_t block = op.Int("block_size", 0);
  Dims dims(x.dims.size(), 1);
  if (block <= 0) {
    dims[axis] = x.dims[axis];
    return op.Reshaped(parameter, dims);
  }
  dims = x.dims;
  dims[axis] = dims[axis] / block + (dims[axis] % block == 0 ? 0 : 1);
  if (parameter.dims != dims) {
    return absl::InvalidArgumentError(
        absl::StrCat("blocks of ", block, " in ", FormatDims(x.dims),
                     " need parameters of shape ", FormatDims(dims), ", not ",
                     FormatDims(parameter.dims)));
  }
  GL_ASSIGN_OR_RETURN(
      const View blocks,
      (Positions(op, {x.dims[axis]}, 0) / IntegerList(op, {block})).view());
  return op.Emit(Gather{parameter, blocks, axis,
                        op.draft().AddScratch(parameter.type, x.dims)});
}

DataType OutputType(const Lowering& op, DataType fallback) {
  return DataTypeFromOnnx(op.Int("output_dtype", 0)).value_or(fallback);
}

absl::Status CheckScale(const Graph& graph, const Node& node) {
  if (!IsFloat(graph.values[node.inputs[1]].type.value_or(DataType::kBool)))
    return absl::UnimplementedError("its scale is not a float");
  if (AttributeOr<int64_t>(node, "precision", 0) != 0)
    return absl::UnimplementedError(
        "it asks for a precision other than its scale's");
  return absl::OkStatus();
}

absl::Status LowerQuantize(Lowering& op) {
  const DataType type =
      op.HasInput(2) ? op.Input(2).type : OutputType(op, DataType::kUInt8);
  const Term quotient = Term(op, op.Input(0)).As(DataType::kFloat32) /
                        Term(op, Spread(op, op.Input(1)));
  Term level = Map(Opcode::kRound, quotient.As(op.Input(1).type)).Widened();
  if (op.HasInput(2)) level = level + Term(op, Spread(op, op.Input(2)));
  return op.SetOutput(Saturate(level, type).view());
}

absl::Status LowerDynamicQuantize(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const Quantized y, QuantizeDynamically(op, op.Input(0)));
  if (op.HasOutput(1)) GL_RETURN_IF_ERROR(op.SetOutput(y.scale, 1));
  if (op.HasOutput(2)) GL_RETURN_IF_ERROR(op.SetOutput(y.zero, 2));
  return op.SetOutput(y.levels);
}

absl::Status LowerDequantize(Lowering& op) {
  Term level = Term(op, op.Input(0)).As(DataType::kFloat32);
  if (op.HasInput(2)) level = level - Term(op, Spread(op, op.Input(2)));
  return op.SetOutput((level * Term(op, Spread(op, op.Input(1))))
                          .As(OutputType(op, op.Input(1).type))
                          .view());
}

}  // namespace

Term Saturate(const Term& level, DataType type) {
  const double levels = std::exp2(8 * SizeOf(type));
  const double lowest = IsUnsigned(type) ? 0 : -levels / 2;
  return Min(Max(level, lowest), lowest + levels - 1).As(type);
}

absl::StatusOr<Quantized> QuantizeDynamically(Lowering& op, const View& x) {
  constexpr DataType kWide = DataType::kFloat32;
  constexpr DataType kLevel = DataType::kUInt8;
  GL_ASSIGN_OR_RETURN(const View levels, op.Allocate(kLevel, x.dims));
  if (x.count() == 0)
    return Quantized{levels, op.Scalar(kWide, 1), op.Scalar(kLevel, 0)};
  GL_ASSIGN_OR_RETURN(const View wide, op.Cast(x, kWide));
  Quantized y = {levels, op.draft().AddScratch(kWide, {}),
                 op.draft().AddScratch(kLevel, {})};
  GL_RETURN_IF_ERROR(
      op.Emit(DynamicQuantize{wide, levels, y.scale, y.zero}).status());
  return y;
}

std::vector<Operator> QuantizationOperators() {
  return {
      {.name = "DequantizeLinear",
       .first_opset = 10,
       .min_inputs = 2,
       .max_inputs = 3,
       .types = TypeClass::kInteger,
       .attributes = {{"axis"}, {"block_size"}, {"output_dtype"}},
       .check = CheckScale,
       .lower = LowerDequantize},
      {.name = "DynamicQuantizeLinear",
       .first_opset = 11,
       .max_outputs = 3,
       .types = TypeClass::kComputeFloat,
       .runs_on_host = false,
       .lower = LowerDynamicQuantize},
      {.name = "QuantizeLinear",
       .first_opset = 10,
       .min_inputs = 2,
       .max_inputs = 3,
       .types = TypeClass::kComputeFloat,
       .attributes = {{"axis"},
                      {"block_size"},
                      {"output_dtype"},
                      {"precision"},
                      {"saturate"}},
       .check = CheckScale,
       .lower = LowerQuantize,
       .declines = "a `precision` other than 0"},
  };
}

}  // namespace graphlease::model
