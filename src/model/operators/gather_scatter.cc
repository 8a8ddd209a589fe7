// Operators that read or write at indices held in a tensor. An index out of
// range reaches the step as one, which then fails the run.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/host/evaluate.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/reduction.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

Dims Between(const Dims& dims, int64_t first, int64_t end) {
  return {dims.begin() + first, dims.begin() + end};
}

Dims Joined(Dims dims, const Dims& more) {
  dims.insert(dims.end(), more.begin(), more.end());
  return dims;
}

absl::Status Misfit(const char* name, const View& view, const View& other) {
  return absl::InvalidArgumentError(
      absl::StrCat("its ", name, " of shape ", FormatDims(view.dims),
                   " do not fit shape ", FormatDims(other.dims)));
}

absl::Status CheckIndexType(const Graph& graph, const Node& node) {
  const std::optional<DataType> type = graph.values[node.inputs[1]].type;
  if (type == DataType::kInt32 || type == DataType::kInt64)
    return absl::OkStatus();
  return absl::UnimplementedError("its indices are neither int32 nor int64");
}

absl::Status CheckScatter(const Graph& graph, const Node& node) {
  if (graph.values[node.inputs[0]].type != graph.values[node.inputs[2]].type)
    return absl::UnimplementedError("its data and updates differ in type");
  GL_RETURN_IF_ERROR(
      CheckChoice(node, "reduction", {"none", "add", "mul", "max", "min"}));
  return CheckIndexType(graph, node);
}

absl::Status CheckElementIndices(const View& data, const View& indices,
                                 int axis) {
  bool fit = indices.rank() == data.rank() &&
             (data.count() > 0 || indices.count() == 0);
  for (int other = 0; fit && other < data.rank(); ++other)
    fit = other == axis || indices.dims[other] <= data.dims[other];
  return fit ? absl::OkStatus() : Misfit("indices", indices, data);
}

absl::StatusOr<View> EmitGather(Lowering& op, const View& data,
                                const View& indices, int axis) {
  GL_RETURN_IF_ERROR(CheckElementIndices(data, indices, axis));
  return op.Emit(GatherElements{
      data, indices, axis, op.draft().AddScratch(data.type, indices.dims)});
}

std::optional<Reduction> ReductionOf(const Lowering& op) {
  const std::string_view name = op.Text("reduction");
  if (name == "add") return Reduction::kSum;
  if (name == "mul") return Reduction::kProduct;
  if (name == "max") return Reduction::kMax;
  if (name == "min") return Reduction::kMin;
  return std::nullopt;
}

absl::StatusOr<View> EmitScatter(Lowering& op, const View& data,
                                 const View& indices, const View& updates,
                                 int axis) {
  GL_RETURN_IF_ERROR(CheckElementIndices(data, indices, axis));
  if (updates.dims != indices.dims) return Misfit("updates", updates, indices);
  if (updates.count() == 0) return data;
  Scatter scatter = {
      .indices = indices, .axis = axis, .reduction = ReductionOf(op)};
  // The device combines nothing narrower atomically.
  DataType type = data.type;
  if (scatter.reduction.has_value() && SizeOf(type) < 4)
    type = IsFloat(type) ? DataType::kFloat32 : DataType::kInt32;
  GL_ASSIGN_OR_RETURN(scatter.data, op.Cast(data, type));
  GL_ASSIGN_OR_RETURN(scatter.updates, op.Cast(updates, type));
  scatter.out = op.draft().AddScratch(type, data.dims);
  return Term(op, op.Emit(scatter)).As(data.type).view();
}

// The row-major position in `extents` of each tuple along the last dimension of
// `tuples`, repeated to `dims`, whose last extent is that of a slice.
absl::StatusOr<View> FlatIndices(Lowering& op, const View& tuples,
                                 const Dims& extents, const Dims& dims) {
  Term flat(op, tuples);
  if (extents.size() != 1) {
    const Term index = flat.As(DataType::kInt64);
    const Term extent = IntegerList(op, extents);
    const Term stride =
        IntegerList(op, DenseView(-1, DataType::kInt64, extents).strides);
    const Term valid = (index >= -extent) & (index < extent);
    const Term offset = Map(Opcode::kModulo, index, extent) * stride;
    const auto past_the_end = static_cast<double>(ElementCount(extents));
    flat = ReduceAxes(Reduction::kSum, Where(valid, offset, past_the_end),
                      {tuples.rank() - 1});
  }
  GL_RETURN_IF_ERROR(flat.view().status());
  Dims column = dims;
  column.back() = 1;
  GL_ASSIGN_OR_RETURN(const View indices, op.Reshaped(*flat.view(), column));
  return Broadcast(indices, dims).value();
}

absl::Status LowerGather(Lowering& op) {
  const View& data = op.Input(0);
  const View& indices = op.Input(1);
  GL_ASSIGN_OR_RETURN(const int axis,
                      ResolveAxis(op.Int("axis", 0), data.rank()));
  Dims dims(data.dims.begin(), data.dims.begin() + axis);
  dims.insert(dims.end(), indices.dims.begin(), indices.dims.end());
  dims.insert(dims.end(), data.dims.begin() + axis + 1, data.dims.end());

  if (indices.count() == 1 && op.IsOnHost(indices)) {
    GL_ASSIGN_OR_RETURN(
        const int64_t index,
        ResolveIndex(op.Element(indices, 0).integer, data.dims[axis]));
    return op.SetOutput(op.Reshaped(Select(data, axis, index), dims));
  }
  if (data.dims[axis] == 0 && indices.count() > 0) {
    return absl::InvalidArgumentError(absl::StrCat("axis ", axis, " of ",
                                                   FormatDims(data.dims),
                                                   " has nothing to gather"));
  }
  GL_ASSIGN_OR_RETURN(const View out, op.Allocate(data.type, dims));
  return op.SetOutput(op.Emit(Gather{data, indices, axis, out}));
}

absl::Status LowerGatherElements(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const int axis,
                      ResolveAxis(op.Int("axis", 0), op.Input(0).rank()));
  return op.SetOutput(EmitGather(op, op.Input(0), op.Input(1), axis));
}

absl::Status LowerGatherNd(Lowering& op) {
  const View& data = op.Input(0);
  const View& tuples = op.Input(1);
  const int64_t first = op.Int("batch_dims", 0);
  if (first < 0 || first >= tuples.rank() ||
      tuples.dims.back() > data.rank() - first ||
      Between(data.dims, 0, first) != Between(tuples.dims, 0, first))
    return Misfit("indices", tuples, data);
  const int64_t end = first + tuples.dims.back();
  const Dims extents = Between(data.dims, first, end);
  const Dims slice = Between(data.dims, end, data.rank());
  const Dims result = Joined(Between(tuples.dims, 0, tuples.rank() - 1), slice);
  GL_RETURN_IF_ERROR(CheckDims(result));
  const int64_t batch = ElementCount(Between(data.dims, 0, first));
  const int64_t picks =
      ElementCount(Between(tuples.dims, first, tuples.rank() - 1));
  GL_ASSIGN_OR_RETURN(
      const View table,
      op.Reshaped(data, {batch, ElementCount(extents), ElementCount(slice)}));
  GL_ASSIGN_OR_RETURN(
      const View indices,
      FlatIndices(op, tuples, extents, {batch, picks, ElementCount(slice)}));
  GL_ASSIGN_OR_RETURN(const View out, EmitGather(op, table, indices, 1));
  return op.SetOutput(op.Reshaped(out, result));
}

absl::Status LowerReverseSequence(Lowering& op) {
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(
      const Dims axes,
      ResolveAxes({op.Int("batch_axis", 1), op.Int("time_axis", 0)}, x.rank()));
  const int time_axis = static_cast<int>(axes[1]);
  Dims line(x.dims.size(), 1);
  line[axes[0]] = x.dims[axes[0]];
  const Term length(op, op.Reshaped(op.Input(1), line));
  const Term time = Positions(op, x.dims, time_axis);
  const Term source = Where(time < length, length - 1 - time, time);
  GL_ASSIGN_OR_RETURN(
      const View indices,
      Where(length < 0, static_cast<double>(x.dims[time_axis]), source).view());
  return op.SetOutput(
      EmitGather(op, x, Broadcast(indices, x.dims).value(), time_axis));
}

absl::Status LowerScatterElements(Lowering& op) {
  GL_ASSIGN_OR_RETURN(const int axis,
                      ResolveAxis(op.Int("axis", 0), op.Input(0).rank()));
  return op.SetOutput(
      EmitScatter(op, op.Input(0), op.Input(1), op.Input(2), axis));
}

absl::Status LowerScatterNd(Lowering& op) {
  const View& data = op.Input(0);
  const View& tuples = op.Input(1);
  if (tuples.rank() == 0 || tuples.dims.back() > data.rank())
    return Misfit("indices", tuples, data);
  const Dims extents = Between(data.dims, 0, tuples.dims.back());
  const Dims slice = Between(data.dims, tuples.dims.back(), data.rank());
  const Dims picks = Between(tuples.dims, 0, tuples.rank() - 1);
  if (op.Input(2).dims != Joined(picks, slice))
    return Misfit("updates", op.Input(2), data);
  // The slice keeps its axes, so that a transposed cache need not be copied.
  const Dims rows = Joined({ElementCount(picks)}, slice);
  GL_ASSIGN_OR_RETURN(
      const View table,
      op.Reshaped(data, Joined({ElementCount(extents)}, slice)));
  GL_ASSIGN_OR_RETURN(const View updates, op.Reshaped(op.Input(2), rows));
  GL_ASSIGN_OR_RETURN(
      View indices,
      FlatIndices(op, tuples, extents, {rows[0], ElementCount(slice)}));
  GL_ASSIGN_OR_RETURN(indices, op.Reshaped(indices, rows));
  GL_ASSIGN_OR_RETURN(const View out,
                      EmitScatter(op, table, indices, updates, 0));
  return op.SetOutput(op.Reshaped(out, data.dims));
}

}  // namespace

std::vector<Operator> GatherScatterOperators() {
  const AttributeSpec reduction = {"reduction", AttributeKind::kString};
  return {
      {.name = "Gather",
       .min_inputs = 2,
       .max_inputs = 2,
       .attributes = {{"axis"}},
       .check = CheckIndexType,
       .lower = LowerGather},
      {.name = "GatherElements",
       .first_opset = 11,
       .min_inputs = 2,
       .max_inputs = 2,
       .attributes = {{"axis"}},
       .check = CheckIndexType,
       .lower = LowerGatherElements},
      {.name = "GatherND",
       .first_opset = 11,
       .min_inputs = 2,
       .max_inputs = 2,
       .attributes = {{"batch_dims"}},
       .check = CheckIndexType,
       .lower = LowerGatherNd},
      {.name = "ReverseSequence",
       .first_opset = 10,
       .min_inputs = 2,
       .max_inputs = 2,
       .attributes = {{"batch_axis"}, {"time_axis"}},
       .check = CheckIndexType,
       .lower = LowerReverseSequence},
      {.name = "Scatter",
       .first_opset = 9,
       .last_opset = 10,
       .min_inputs = 3,
       .max_inputs = 3,
       .attributes = {{"axis"}},
       .check = CheckScatter,
       .lower = LowerScatterElements},
      {.name = "ScatterElements",
       .first_opset = 11,
       .min_inputs = 3,
       .max_inputs = 3,
       .attributes = {{"axis"}, reduction},
       .check = CheckScatter,
       .lower = LowerScatterElements},
      {.name = "ScatterND",
       .first_opset = 11,
       .min_inputs = 3,
       .max_inputs = 3,
       .attributes = {reduction},
       .check = CheckScatter,
       .lower = LowerScatterNd},
  };
}

}  // namespace graphlease::model
