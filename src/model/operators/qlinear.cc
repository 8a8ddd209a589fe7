// ONNX Runtime's QOperator form. Each of these dequantizes its inputs, applies
// the ONNX operator of the same name in float32, and quantizes the result.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/quantization.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/model/operators/window.h"

namespace graphlease::model {
namespace {

constexpr DataType kWide = DataType::kFloat32;
constexpr std::string_view kPrefix = "QLinear";
// An operand is followed by its scale and its zero point.
constexpr int kInputsPerOperand = 3;

Term Number(Lowering& op, int input) {
  if (!op.HasInput(input)) return 0;
  return Term(op, op.InputAs(input, {})).As(kWide);
}

absl::Status LowerOperands(Lowering& op, int first, int operands,
                           int result_scale) {
  Node plain = {.name = op.node().name,
                .op_type = op.node().op_type.substr(kPrefix.size()),
                .opset = static_cast<int>(op.Int("opset", kLatestOpset)),
                .outputs = {operands},
                .attributes = op.node().attributes};
  std::vector<View> values(operands + 1);
  for (int i = 0; i < operands; ++i) {
    const int x = first + i * kInputsPerOperand;
    const Term level = Term(op, op.Input(x)).As(kWide) - Number(op, x + 2);
    GL_ASSIGN_OR_RETURN(values[i], (level * Number(op, x + 1)).view());
    plain.inputs.push_back(i);
  }
  Lowering inner(op.draft(), plain, values, /*host_only=*/false);
  GL_RETURN_IF_ERROR(FindOperator(plain)->lower(inner));
  const Term level =
      Map(Opcode::kRound, Term(op, values.back()) / Number(op, result_scale));
  return op.SetOutput(
      Saturate(level + Number(op, result_scale + 1), op.Input(first).type)
          .view());
}

template <int kOperands>
absl::Status Lower(Lowering& op) {
  return LowerOperands(op, 0, kOperands, kOperands * kInputsPerOperand);
}

absl::Status LowerConcat(Lowering& op) {
  return LowerOperands(op, 2, (op.input_count() - 2) / kInputsPerOperand, 0);
}

template <int kOperands>
absl::Status Check(const Graph& /*graph*/, const Node& node) {
  for (int i = 0; i <= kOperands * kInputsPerOperand; ++i) {
    if (i % kInputsPerOperand != 2 && !HasInput(node, i))
      return absl::UnimplementedError("it has too few inputs");
  }
  return CheckNumber(node, "channels_last", {0});
}

template <int kOperands>
Operator Entry(std::string_view name,
               std::vector<AttributeSpec> attributes = {}) {
  return {.domain = kMicrosoftDomain,
          .name = name,
          .last_opset = 1,
          .max_inputs = kOperands * kInputsPerOperand + 2,
          .types = TypeClass::kInteger,
          .attributes = std::move(attributes),
          .runs_on_host = false,
          .check = Check<kOperands>,
          .lower = Lower<kOperands>};
}

}  // namespace

std::vector<Operator> QLinearOperators() {
  Operator global_pool =
      Entry<1>("QLinearGlobalAveragePool", {{"channels_last"}});
  global_pool.declines = "`channels_last`";
  Operator pool =
      Entry<1>("QLinearAveragePool",
               WindowAttributes(
                   {{"ceil_mode"}, {"channels_last"}, {"count_include_pad"}}));
  pool.check = [](const Graph& graph, const Node& node) {
    GL_RETURN_IF_ERROR(Check<1>(graph, node));
    return CheckWindowAxes(graph, node, 3);
  };
  pool.declines = "`channels_last`, and more than three spatial axes";
  return {Entry<2>("QLinearAdd"),
          Entry<2>("QLinearMul"),
          Entry<1>("QLinearLeakyRelu", {{"alpha", AttributeKind::kFloat}}),
          Entry<1>("QLinearSigmoid"),
          Entry<1>("QLinearSoftmax", {{"axis"}, {"opset"}}),
          global_pool,
          pool,
          {.domain = kMicrosoftDomain,
           .name = "QLinearConcat",
           .last_opset = 1,
           .min_inputs = 2 + kInputsPerOperand,
           .max_inputs = kVariadic,
           .attributes = {{"axis"}},
           .runs_on_host = false,
           .lower = LowerConcat}};
}

}  // namespace graphlease::model
