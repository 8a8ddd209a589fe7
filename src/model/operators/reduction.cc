#include "src/model/operators/reduction.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/model/host/emitter.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/graph.h"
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

using enum Reduction;
using Formula = Term (*)(const Term& x, const Dims& axes);

template <Reduction kReduction>
Term Plain(const Term& x, const Dims& axes) {
  return ReduceAxes(kReduction, x, axes);
}

Term L1(const Term& x, const Dims& axes) {
  return ReduceAxes(kSum, Map(Opcode::kAbs, x), axes);
}

Term SumSquare(const Term& x, const Dims& axes) {
  const Term wide = x.Widened();
  return ReduceAxes(kSum, wide * wide, axes);
}

// `x` is an input, and so no error.
Term AsReal(const Term& x) {
  return IsFloat(x.view()->type) ? x.Widened() : x.As(DataType::kFloat64);
}

Term L2(const Term& x, const Dims& axes) {
  return Map(Opcode::kSqrt, SumSquare(AsReal(x), axes));
}

Term LogSum(const Term& x, const Dims& axes) {
  return Map(Opcode::kLog, ReduceAxes(kSum, AsReal(x), axes));
}

Term LogSumExp(const Term& x, const Dims& axes) {
  const Term real = AsReal(x);
  const Term largest = ReduceAxes(kMax, real, axes);
  // Subtracting an infinity would give NaN.
  const Term shift = Where(
      Map(Opcode::kAbs, largest) < std::numeric_limits<double>::infinity(),
      largest, 0);
  return shift + Map(Opcode::kLog,
                     ReduceAxes(kSum, Map(Opcode::kExp, real - shift), axes));
}

absl::Status LowerReduction(Lowering& op, Formula formula) {
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const Dims given, op.Ints(1, "axes"));
  GL_ASSIGN_OR_RETURN(Dims axes, ResolveAxes(given, x.rank()));
  if (axes.empty() && op.Int("noop_with_empty_axes", 0) == 0)
    axes = AxesFrom(0, x.rank());
  GL_ASSIGN_OR_RETURN(View result,
                      formula(Term(op, x), axes).As(x.type).view());
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (op.Int("keepdims", 1) == 0 && std::ranges::count(axes, axis) > 0)
      result = Select(result, axis, 0);
  }
  return op.SetOutput(result);
}

absl::Status LowerLogSoftmax(Lowering& op) {
  const View& x = op.Input(0);
  // Before opset 13, it spans all dimensions from the axis on.
  const bool merges = op.node().opset < 13;
  GL_ASSIGN_OR_RETURN(const int axis,
                      ResolveAxis(op.Int("axis", merges ? 1 : -1), x.rank()));
  if (axis == x.rank() - 1 && IsComputeFloat(x.type) && !op.IsOnHost(x)) {
    return op.SetOutput(
        op.Emit(LogSoftmax{x, op.draft().AddScratch(x.type, x.dims)}));
  }
  const Dims axes = merges ? AxesFrom(axis, x.rank()) : Dims{axis};
  const Term input(op, x);
  const Term largest = ReduceAxes(kMax, input, axes);
  const Term shifted = input.Widened() - largest;
  const Term sum = ReduceAxes(kSum, Map(Opcode::kExp, shifted), axes);
  return op.SetOutput((shifted - Map(Opcode::kLog, sum)).As(x.type).view());
}

absl::Status CheckLpNormalization(const Graph& /*graph*/, const Node& node) {
  const auto p = AttributeOr<int64_t>(node, "p", 2);
  return p == 1 || p == 2
             ? absl::OkStatus()
             : absl::UnimplementedError("its p is neither 1 nor 2");
}

absl::Status LowerLpNormalization(Lowering& op) {
  const View& input = op.Input(0);
  GL_ASSIGN_OR_RETURN(const int axis,
                      ResolveAxis(op.Int("axis", -1), input.rank()));
  const Term x = Term(op, input).Widened();
  GL_RETURN_IF_ERROR(x.view().status());
  const Term norm = op.Int("p", 2) == 1 ? L1(x, {axis}) : L2(x, {axis});
  return op.SetOutput(Where(Equal(norm, 0), 0, x / norm).As(input.type).view());
}

absl::Status LowerMeanVarianceNormalization(Lowering& op) {
  constexpr double kEpsilon = 1e-9;
  const View& input = op.Input(0);
  const auto given =
      AttributeOr<std::vector<int64_t>>(op.node(), "axes", {0, 2, 3});
  GL_ASSIGN_OR_RETURN(const Dims axes,
                      ResolveAxes({given.begin(), given.end()}, input.rank()));
  const Term x = Term(op, input).Widened();
  const Term centered = x - ReduceAxes(kMean, x, axes);
  const Term deviation =
      Map(Opcode::kSqrt, ReduceAxes(kMean, centered * centered, axes));
  return op.SetOutput(
      (centered / (deviation + kEpsilon)).As(input.type).view());
}

template <Formula kFormula>
Operator Entry(std::string_view name, TypeClass types = TypeClass::kNumber) {
  return {.name = name,
          .max_inputs = 2,
          .types = types,
          .attributes = {{"axes", AttributeKind::kInts},
                         {"keepdims"},
                         {"noop_with_empty_axes"}},
          .host_inputs = {1},
          .lower = [](Lowering& op) { return LowerReduction(op, kFormula); }};
}

}  // namespace

absl::StatusOr<View> ReduceAxes(Emitter& emitter, Reduction reduction,
                                const View& x, const Dims& axes) {
  if (axes.empty()) return x;
  Dims order;
  Dims reduced_axes;
  Dims kept_dims;
  Dims result_dims = x.dims;
  int64_t extent = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) > 0) {
      reduced_axes.push_back(axis);
      extent *= x.dims[axis];
      result_dims[axis] = 1;
    } else {
      order.push_back(axis);
      kept_dims.push_back(x.dims[axis]);
    }
  }
  if (extent == 1 && reduction == kSum && !IsFloat(x.type)) return x;
  Draft& draft = emitter.draft();
  if (extent == 0) {
    GL_ASSIGN_OR_RETURN(
        const View identity,
        emitter.Emit(Reduce{reduction, DenseView(x.buffer, x.type, {0}),
                            draft.AddScratch(x.type, {})}));
    return Broadcast(identity, result_dims).value();
  }
  order.insert(order.end(), reduced_axes.begin(), reduced_axes.end());
  Dims row_dims = kept_dims;
  row_dims.push_back(extent);
  GL_ASSIGN_OR_RETURN(const View rows,
                      emitter.Reshaped(Permute(x, order), row_dims));
  GL_ASSIGN_OR_RETURN(
      const View out,
      emitter.Emit(
          Reduce{reduction, rows, draft.AddScratch(x.type, kept_dims)}));
  return emitter.Reshaped(out, result_dims);
}

Term ReduceAxes(Reduction reduction, const Term& x, const Dims& axes) {
  if (!x.view().ok()) return x;
  return {x.emitter(), ReduceAxes(x.emitter(), reduction, *x.view(), axes)};
}

std::vector<Operator> ReductionOperators() {
  return {
      Entry<L1>("ReduceL1"),
      Entry<L2>("ReduceL2"),
      Entry<LogSum>("ReduceLogSum"),
      Entry<LogSumExp>("ReduceLogSumExp"),
      Entry<Plain<kMax>>("ReduceMax", TypeClass::kAny),
      Entry<Plain<kMean>>("ReduceMean"),
      Entry<Plain<kMin>>("ReduceMin", TypeClass::kAny),
      Entry<Plain<kProduct>>("ReduceProd"),
      Entry<Plain<kSum>>("ReduceSum"),
      Entry<SumSquare>("ReduceSumSquare"),
      {.name = "LogSoftmax",
       .types = TypeClass::kFloat,
       .attributes = {{"axis"}},
       .lower = LowerLogSoftmax},
      {.name = "LpNormalization",
       .types = TypeClass::kFloat,
       .attributes = {{"axis"}, {"p"}},
       .check = CheckLpNormalization,
       .lower = LowerLpNormalization},
      {.name = "MeanVarianceNormalization",
       .first_opset = 9,
       .types = TypeClass::kFloat,
       .attributes = {{"axes", AttributeKind::kInts}},
       .lower = LowerMeanVarianceNormalization},
  };
}

}  // namespace graphlease::model
