// Reductions over any set of axes.

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "src/base/status_macros.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/step.h"
#include "src/model/tensor.h"
#include "src/model/view.h"

namespace graphlease::model {
namespace {

absl::Status LowerReduction(Lowering& op, Reduction reduction) {
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const Dims given, op.Ints(1, "axes"));
  GL_ASSIGN_OR_RETURN(const Dims axes, ResolveAxes(given, x.rank()));
  if (axes.empty() && op.Int("noop_with_empty_axes", 0) != 0)
    return op.SetOutput(x);

  Dims order;
  Dims reduced_axes;
  Dims kept_dims;
  Dims result_dims;
  int64_t extent = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes.empty() || std::ranges::count(axes, axis) > 0) {
      reduced_axes.push_back(axis);
      extent *= x.dims[axis];
      if (op.Int("keepdims", 1) != 0) result_dims.push_back(1);
    } else {
      order.push_back(axis);
      kept_dims.push_back(x.dims[axis]);
      result_dims.push_back(x.dims[axis]);
    }
  }
  if (extent == 0) {
    GL_ASSIGN_OR_RETURN(
        const View identity,
        op.Emit(Reduce{reduction, DenseView(x.buffer, x.type, {0}),
                       op.draft().AddScratch(x.type, {})}));
    return op.SetOutput(Broadcast(identity, result_dims).value());
  }
  order.insert(order.end(), reduced_axes.begin(), reduced_axes.end());
  Dims row_dims = kept_dims;
  row_dims.push_back(extent);
  GL_ASSIGN_OR_RETURN(const View rows,
                      op.Reshaped(Permute(x, order), row_dims));
  GL_ASSIGN_OR_RETURN(
      const View out,
      op.Emit(
          Reduce{reduction, rows, op.draft().AddScratch(x.type, kept_dims)}));
  return op.SetOutput(op.Reshaped(out, result_dims));
}

template <Reduction kReduction>
Operator Entry(std::string_view name) {
  return {.name = name,
          .max_inputs = 2,
          .types = TypeClass::kNumber,
          .attributes = {{"axes", AttributeKind::kInts},
                         {"keepdims"},
                         {"noop_with_empty_axes"}},
          .host_inputs = {1},
          .lower = [](Lowering& op) { return LowerReduction(op, kReduction); }};
}

}  // namespace

std::vector<Operator> ReductionOperators() {
  return {
      Entry<Reduction::kMax>("ReduceMax"),
      Entry<Reduction::kMean>("ReduceMean"),
      Entry<Reduction::kMin>("ReduceMin"),
      Entry<Reduction::kProduct>("ReduceProd"),
      Entry<Reduction::kSum>("ReduceSum"),
  };
}

}  // namespace graphlease::model
