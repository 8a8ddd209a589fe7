// The operators that keep some of their candidates, so that only a run tells
// the shape of their result.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"

namespace graphlease::model {
namespace {

constexpr DataType kIndex = DataType::kInt64;

// Sets the outputs to those of `values`, [outer, n, inner], that `kept`, [n],
// marks. `dims` are those of the result, in which n is along `axis`.
absl::Status Compact(Lowering& op, const View& values, const Term& kept,
                     Dims dims, int axis) {
  const int64_t n = values.dims[1];
  const int64_t inner = values.dims[2];
  GL_ASSIGN_OR_RETURN(const View ones, kept.As(kIndex).view());
  GL_ASSIGN_OR_RETURN(
      const View so_far,
      op.Emit(Scan{.in = ones, .out = op.draft().AddScratch(kIndex, {n})}));
  const Term count(op,
                   n == 0 ? op.Scalar(kIndex, 0) : Select(so_far, 0, n - 1));
  if (op.HasOutput(1)) {
    const Term is_counted = Equal(Positions(op, {std::ssize(dims)}, 0), axis);
    GL_RETURN_IF_ERROR(op.SetOutput(
        Where(is_counted, count, IntegerList(op, dims)).view(), 1));
  }
  const int64_t size = values.count();
  if (size == 0) return op.SetOutput(op.Reshaped(values, {0}));

  // What is dropped goes to one more row, behind all others.
  const int64_t rows = size / inner;
  GL_ASSIGN_OR_RETURN(View places,
                      Where(kept,
                            Positions(op, {values.dims[0], 1}, 0) * count +
                                (Term(op, so_far) - 1),
                            static_cast<double>(rows))
                          .view());
  GL_ASSIGN_OR_RETURN(places, op.Reshaped(places, {rows, 1}));
  GL_ASSIGN_OR_RETURN(const View updates, op.Reshaped(values, {rows, inner}));
  GL_ASSIGN_OR_RETURN(const View out,
                      op.Allocate(values.type, {rows + 1, inner}));
  GL_RETURN_IF_ERROR(
      op.Emit(
            Scatter{.data = Broadcast(op.Scalar(out.type, 0), out.dims).value(),
                    .indices = Broadcast(places, updates.dims).value(),
                    .updates = updates,
                    .out = out})
          .status());
  return op.SetOutput(DenseView(out.buffer, out.type, {out.count()}));
}

// [n, rank]: each element's index along each axis of `dims`.
Term IndicesOf(Lowering& op, const Dims& dims) {
  const Term flat = Positions(op, {ElementCount(dims), 1}, 0);
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * dims[axis];
  return Map(Opcode::kRemainder, flat / IntegerList(op, strides),
             IntegerList(op, dims));
}

absl::Status LowerNonZero(Lowering& op) {
  const View& x = op.Input(0);
  // As in ONNX Runtime, a scalar counts as a vector.
  const Dims dims = x.rank() == 0 ? Dims{1} : x.dims;
  GL_ASSIGN_OR_RETURN(const View indices, IndicesOf(op, dims).view());
  return Compact(op, InsertAxis(TransposeMatrix(indices), 2),
                 Term(op, op.InputAs(0, {x.count()})).As(DataType::kBool),
                 {std::ssize(dims), 0}, 1);
}

absl::Status LowerCompress(Lowering& op) {
  View x = op.Input(0);
  const View& condition = op.Input(1);
  if (condition.rank() != 1)
    return absl::InvalidArgumentError("its condition is not a vector");
  if (FindAttribute<int64_t>(op.node(), "axis") == nullptr) {
    GL_ASSIGN_OR_RETURN(x, op.Reshaped(x, {x.count()}));
  }
  GL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(op.Int("axis", 0), x.rank()));
  const int64_t n = std::min(x.dims[axis], condition.dims[0]);
  GL_ASSIGN_OR_RETURN(
      const View values,
      op.Reshaped(Slice(x, axis, 0, n),
                  {ElementCount({x.dims.begin(), x.dims.begin() + axis}), n,
                   ElementCount({x.dims.begin() + axis + 1, x.dims.end()})}));
  return Compact(op, values, Term(op, Slice(condition, 0, 0, n)), x.dims, axis);
}

absl::Status LowerSuppression(Lowering& op) {
  enum Input : uint8_t { kBoxes, kScores, kMost, kOverlap, kThreshold };
  Suppression step = {.boxes = op.Input(kBoxes),
                      .scores = op.Input(kScores),
                      .centered = op.Int("center_point_box", 0) != 0,
                      .most_overlap = op.Scalar(DataType::kFloat32, 0)};
  Dims dims = step.scores.dims;
  if (dims.size() != 3 || step.boxes.dims != Dims{dims[0], dims[2], 4}) {
    return absl::InvalidArgumentError(
        absl::StrCat("scores of ", FormatDims(dims), " do not fit boxes of ",
                     FormatDims(step.boxes.dims)));
  }
  GL_ASSIGN_OR_RETURN(const int64_t most,
                      op.HasInput(kMost) ? op.IntInput(kMost) : 0);
  if (op.HasInput(kOverlap)) {
    GL_ASSIGN_OR_RETURN(step.most_overlap, op.InputAs(kOverlap, {}));
  }
  if (op.HasInput(kThreshold)) {
    GL_ASSIGN_OR_RETURN(step.score_to_exceed, op.InputAs(kThreshold, {}));
  }
  dims[2] = std::clamp<int64_t>(most, 0, dims[2]);
  step.out = op.draft().AddScratch(kIndex, dims);
  GL_ASSIGN_OR_RETURN(const View out, op.Emit(std::move(step)));
  const View boxes = DenseView(out.buffer, kIndex, {out.count()});
  const Term is_box = Equal(Positions(op, {3}, 0), 2);
  GL_ASSIGN_OR_RETURN(
      const View triples,
      Where(is_box, Term(op, InsertAxis(boxes, 1)), IndicesOf(op, dims))
          .view());
  return Compact(op, InsertAxis(triples, 0), Term(op, boxes) >= 0, {0, 3}, 0);
}

}  // namespace

std::vector<Operator> CompactionOperators() {
  std::vector<Operator> entries = {
      {.name = "Compress",
       .first_opset = 9,
       .min_inputs = 2,
       .max_inputs = 2,
       .attributes = {{"axis"}},
       .lower = LowerCompress},
      {.name = "NonMaxSuppression",
       .first_opset = 10,
       .min_inputs = 2,
       .max_inputs = 5,
       .types = TypeClass::kComputeFloat,
       .attributes = {{"center_point_box"}},
       .host_inputs = {2},
       .lower = LowerSuppression},
      {.name = "NonZero", .first_opset = 9, .lower = LowerNonZero}};
  for (Operator& entry : entries) {
    entry.runs_on_host = false;
    entry.result = Result::kSizedByData;
  }
  return entries;
}

}  // namespace graphlease::model
