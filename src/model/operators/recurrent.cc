// RNN, GRU and LSTM: one GEMM for the inputs of all time steps, then the
// recurrence in float32.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/view.h"
#include "src/model/operators/indexing.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/product.h"
#include "src/model/operators/quantization.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"

namespace graphlease::model {
namespace {

constexpr DataType kWide = DataType::kFloat32;

enum Input : uint8_t {
  kX,
  kW,
  kR,
  kBias,
  kLengths,
  kHidden,
  kCell,
  kPeepholes,
  // DynamicQuantizeLSTM has these two, each followed by its zero point.
  kScaleOfW,
  kScaleOfR = kScaleOfW + 2
};

// Empty unless each direction has the usual activations.
std::optional<Cell> CellOf(const Node& node) {
  const auto given = AttributeOr<std::string>(node, "activations", "");
  const auto are = [&given](const std::string& usual) {
    return given.empty() || given == usual || given == usual + " " + usual;
  };
  if (node.op_type.ends_with("LSTM") && are("Sigmoid Tanh Tanh"))
    return Cell::kLstm;
  if (node.op_type == "GRU" && are("Sigmoid Tanh")) {
    return AttributeOr<int64_t>(node, "linear_before_reset", 0) != 0
               ? Cell::kGruLinearBeforeReset
               : Cell::kGru;
  }
  if (node.op_type == "RNN" && are("Tanh")) return Cell::kTanh;
  if (node.op_type == "RNN" && are("Relu")) return Cell::kRelu;
  return std::nullopt;
}

absl::Status Check(const Graph& /*graph*/, const Node& node) {
  if (!CellOf(node).has_value())
    return absl::UnimplementedError("its activations are not the usual ones");
  GL_RETURN_IF_ERROR(CheckNumber(node, "input_forget", {0}));
  return CheckChoice(node, "direction",
                     {"forward", "reverse", "bidirectional"});
}

// Between a state as the node has it and as [directions, batch, hidden].
View InLayout(const Lowering& op, const View& state) {
  return op.Int("layout", 0) != 0 ? Permute(state, {1, 0, 2}) : state;
}

absl::StatusOr<View> InitialStates(Lowering& op, const Dims& dims) {
  const View zeros = Broadcast(op.Scalar(kWide, 0), dims).value();
  std::vector<View> states;
  for (const int input : {kHidden, kCell}) {
    View state = zeros;
    if (op.HasInput(input)) {
      GL_ASSIGN_OR_RETURN(state, op.InputAs(input, InLayout(op, zeros).dims));
      GL_ASSIGN_OR_RETURN(state, op.Cast(InLayout(op, state), kWide));
    }
    states.push_back(InsertAxis(state, 0));
  }
  return Concatenate(op, states, 0);
}

// A scale or zero point, for weights of [directions, rows, columns].
absl::StatusOr<View> ByColumn(Lowering& op, int input, int64_t directions) {
  return op.InputAs(input,
                    {directions, 1, op.Input(input).count() / directions});
}

// [directions, columns, hidden]
absl::StatusOr<View> DequantizedWeights(Lowering& op, int64_t directions,
                                        int64_t hidden) {
  const Term levels(op, op.InputAs(kR, {directions, hidden, 4 * hidden}));
  GL_ASSIGN_OR_RETURN(
      const View weights,
      ((levels.As(kWide) - Term(op, ByColumn(op, kScaleOfR + 1, directions))) *
       Term(op, ByColumn(op, kScaleOfR, directions)))
          .view());
  return TransposeMatrix(weights);
}

// These two give [steps, batch, directions, columns].
absl::StatusOr<View> MultiplyQuantized(Lowering& op, const View& x,
                                       int64_t directions, int64_t columns) {
  GL_ASSIGN_OR_RETURN(const View rows,
                      op.Reshaped(x, {x.dims[0] * x.dims[1], x.dims[2]}));
  GL_ASSIGN_OR_RETURN(const Quantized a, QuantizeDynamically(op, rows));
  GL_ASSIGN_OR_RETURN(const View w,
                      op.InputAs(kW, {directions, x.dims[2], columns}));
  GL_ASSIGN_OR_RETURN(const View zero, ByColumn(op, kScaleOfW + 1, directions));
  const Term sum(op, MultiplyIntegers(op, a.levels, a.zero, w, zero));
  const Term scale =
      Term(op, a.scale) * Term(op, ByColumn(op, kScaleOfW, directions));
  GL_ASSIGN_OR_RETURN(const View y, (sum.As(kWide) * scale).view());
  return op.Reshaped(Permute(y, {1, 0, 2}),
                     {x.dims[0], x.dims[1], directions, columns});
}

absl::StatusOr<View> MultiplyFloats(Lowering& op, const View& x,
                                    int64_t directions, int64_t columns) {
  GL_ASSIGN_OR_RETURN(const View w,
                      op.InputAs(kW, {directions * columns, x.dims[2]}));
  GL_ASSIGN_OR_RETURN(const View product,
                      Multiply(op, x, TransposeMatrix(w), 1, kWide));
  return op.Reshaped(product, {x.dims[0], x.dims[1], directions, columns});
}

// Sets `in` and `extra`. `x` is [steps, batch, features].
absl::Status ProjectInputs(Lowering& op, const View& x, Recurrence& step) {
  const int64_t directions = step.weights.dims[0];
  const int64_t columns = step.weights.dims[1];
  Term sum(op, step.quantizes ? MultiplyQuantized(op, x, directions, columns)
                              : MultiplyFloats(op, x, directions, columns));
  if (op.HasInput(kBias)) {
    GL_ASSIGN_OR_RETURN(const View biases,
                        op.InputAs(kBias, {directions, 2, columns}));
    // Constant biases cost no kernel.
    Emitter early(op.draft(), op.draft().steps, op.node().name,
                  /*host_only=*/true);
    Term bias = Term(early, Select(biases, 1, 0)).As(kWide);
    const Term recurrent = Term(early, Select(biases, 1, 1)).As(kWide);
    if (GateCount(step.cell) == 3) {
      GL_ASSIGN_OR_RETURN(step.extra, recurrent.view());
    } else {
      bias = bias + recurrent;
    }
    sum = sum + bias;
  }
  if (op.HasInput(kPeepholes)) {
    GL_ASSIGN_OR_RETURN(
        step.extra,
        Term(op, op.InputAs(kPeepholes, {directions, columns / 4 * 3}))
            .As(kWide)
            .view());
  }
  GL_ASSIGN_OR_RETURN(step.in, sum.view());
  return absl::OkStatus();
}

absl::Status Lower(Lowering& op) {
  if (op.Input(kX).rank() != 3 || op.Input(kR).rank() != 3)
    return absl::InvalidArgumentError(
        "it needs an input and weights of rank 3");
  const View x = InLayout(op, op.Input(kX));
  const int64_t steps = x.dims[0];
  const int64_t batch = x.dims[1];
  const int64_t directions = op.Text("direction") == "bidirectional" ? 2 : 1;
  const bool quantizes = op.HasInput(kScaleOfW);
  const int64_t hidden = op.Input(kR).dims[quantizes ? 1 : 2];
  Recurrence step = {.cell = CellOf(op.node()).value(),
                     .reversed = op.Text("direction") == "reverse",
                     .quantizes = quantizes};
  GL_ASSIGN_OR_RETURN(
      step.weights,
      quantizes ? DequantizedWeights(op, directions, hidden)
                : op.InputAs(
                      kR, {directions, GateCount(step.cell) * hidden, hidden}));
  GL_RETURN_IF_ERROR(ProjectInputs(op, x, step));
  GL_ASSIGN_OR_RETURN(step.initial,
                      InitialStates(op, {directions, batch, hidden}));
  if (op.HasInput(kLengths)) {
    GL_ASSIGN_OR_RETURN(step.lengths, op.InputAs(kLengths, {batch}));
  }
  GL_ASSIGN_OR_RETURN(
      step.out, op.Allocate(kWide, {steps + 2, directions, batch, hidden}));
  GL_ASSIGN_OR_RETURN(
      const View out,
      steps == 0 ? Broadcast(op.Scalar(kWide, 0), step.out.dims).value()
                 : op.Emit(step));
  for (const int i : {1, 2}) {
    if (!op.HasOutput(i)) continue;
    GL_RETURN_IF_ERROR(op.SetOutput(
        op.Cast(InLayout(op, Select(out, 0, steps + i - 1)), x.type), i));
  }
  const View all = Slice(out, 0, 0, steps);
  return op.SetOutput(op.Cast(
      op.Int("layout", 0) != 0 ? Permute(all, {2, 0, 1, 3}) : all, x.type));
}

Operator Entry(std::string_view name, std::string_view own_attribute = "") {
  Operator entry = {
      .name = name,
      .first_opset = 7,
      .min_inputs = 3,
      .max_inputs = name == "LSTM" ? 8 : 6,
      .max_outputs = name == "LSTM" ? 3 : 2,
      .types = TypeClass::kComputeFloat,
      .attributes = {{"activations", AttributeKind::kString},
                     {"direction", AttributeKind::kString},
                     {"hidden_size"},
                     {"layout"}},
      .runs_on_host = false,
      .check = Check,
      .lower = Lower,
      .declines = name == "LSTM"
                      ? "other activations than the default, and `input_forget`"
                  : name == "GRU" ? "other activations than the default"
                                  : "other activations than Tanh or Relu"};
  if (!own_attribute.empty()) entry.attributes.push_back({own_attribute});
  return entry;
}

Operator QuantizedEntry() {
  Operator entry = Entry("LSTM", "input_forget");
  entry.domain = kMicrosoftDomain;
  entry.name = "DynamicQuantizeLSTM";
  entry.first_opset = entry.last_opset = 1;
  entry.max_inputs = kScaleOfR + 2;
  entry.check = [](const Graph& graph, const Node& node) {
    for (int input = kScaleOfW; input < kScaleOfR + 2; ++input) {
      if (!HasInput(node, input))
        return absl::UnimplementedError("it lacks a scale or a zero point");
    }
    return Check(graph, node);
  };
  return entry;
}

}  // namespace

std::vector<Operator> RecurrentOperators() {
  return {Entry("GRU", "linear_before_reset"), Entry("LSTM", "input_forget"),
          Entry("RNN"), QuantizedEntry()};
}

}  // namespace graphlease::model
