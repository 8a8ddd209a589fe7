// Operators that rank or accumulate the elements along one axis.

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {
namespace {

View Reversed(const View& view, int axis) {
  return Slice(view, axis, view.dims[axis] - 1, view.dims[axis], -1);
}

absl::StatusOr<int64_t> OneInteger(const Lowering& op, int input) {
  GL_ASSIGN_OR_RETURN(const Dims list, op.Ints(input));
  if (list.size() == 1) return list[0];
  return absl::InvalidArgumentError(absl::StrCat(
      "input ", input, " must be one integer, not ", FormatDims(list)));
}

// The positions along `axis` of the best `k` elements.
absl::StatusOr<View> Rank(Lowering& op, const View& x, int axis, int64_t k,
                          bool largest) {
  const View rows = SwapWithLast(x, axis);
  Dims dims = rows.dims;
  dims.back() = k;
  GL_ASSIGN_OR_RETURN(const View out, op.Allocate(DataType::kInt64, dims));
  if (k > x.dims[axis] && out.count() > 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot pick ", k, " along axis ", axis, " of ", FormatDims(x.dims)));
  }
  GL_RETURN_IF_ERROR(op.Emit(TopK{rows, largest, out}).status());
  return SwapWithLast(out, axis);
}

absl::Status LowerTopK(Lowering& op) {
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const int axis,
                      ResolveAxis(op.Int("axis", -1), x.rank()));
  GL_ASSIGN_OR_RETURN(const int64_t k, OneInteger(op, 1));
  GL_ASSIGN_OR_RETURN(const View positions,
                      Rank(op, x, axis, k, op.Int("largest", 1) != 0));
  if (op.node().outputs.size() > 1)
    GL_RETURN_IF_ERROR(op.SetOutput(positions, 1));
  return op.SetOutput(op.Emit(GatherElements{
      x, positions, axis, op.draft().AddScratch(x.type, positions.dims)}));
}

template <bool kLargest>
absl::Status LowerArgBest(Lowering& op) {
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(op.Int("axis", 0), x.rank()));
  const bool last = op.Int("select_last_index", 0) != 0;
  Term best(op, Rank(op, last ? Reversed(x, axis) : x, axis, 1, kLargest));
  if (last) best = static_cast<double>(x.dims[axis] - 1) - best;
  GL_ASSIGN_OR_RETURN(const View kept, best.view());
  return op.SetOutput(op.Int("keepdims", 1) != 0 ? kept
                                                 : Select(kept, axis, 0));
}

absl::Status LowerHardmax(Lowering& op) {
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const int axis,
                      ResolveAxis(op.Int("axis", -1), x.rank()));
  if (x.count() == 0) return op.SetOutput(x);
  const Term best(op, Rank(op, x, axis, 1, true));
  return op.SetOutput(
      Equal(best, Positions(op, x.dims, axis)).As(x.type).view());
}

template <bool kMultiplies>
absl::Status LowerCumulative(Lowering& op) {
  const View& x = op.Input(0);
  GL_ASSIGN_OR_RETURN(const int64_t given, OneInteger(op, 1));
  GL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, x.rank()));
  const auto rows_of = [&](const View& view) {
    return SwapWithLast(op.Int("reverse", 0) != 0 ? Reversed(view, axis) : view,
                        axis);
  };
  const View out = op.draft().AddScratch(x.type, x.dims);
  GL_RETURN_IF_ERROR(op.Emit(Scan{rows_of(x), kMultiplies,
                                  op.Int("exclusive", 0) != 0, rows_of(out)})
                         .status());
  return op.SetOutput(out);
}

template <bool kLargest>
Operator ArgBest(std::string_view name) {
  return {.name = name,
          .types = TypeClass::kNumber,
          .attributes = {{"axis"}, {"keepdims"}, {"select_last_index"}},
          .lower = LowerArgBest<kLargest>};
}

template <bool kMultiplies>
Operator Cumulative(std::string_view name, int opset) {
  return {.name = name,
          .first_opset = opset,
          .min_inputs = 2,
          .max_inputs = 2,
          .types = TypeClass::kNumber,
          .attributes = {{"exclusive"}, {"reverse"}},
          .host_inputs = {1},
          .lower = LowerCumulative<kMultiplies>};
}

}  // namespace

std::vector<Operator> OrderingOperators() {
  return {
      ArgBest<true>("ArgMax"),
      ArgBest<false>("ArgMin"),
      Cumulative<true>("CumProd", 26),
      Cumulative<false>("CumSum", 11),
      {.name = "Hardmax",
       .first_opset = 13,
       .types = TypeClass::kFloat,
       .attributes = {{"axis"}},
       .lower = LowerHardmax},
      {.name = "TopK",
       .first_opset = 10,
       .min_inputs = 2,
       .max_inputs = 2,
       .max_outputs = 2,
       .types = TypeClass::kNumber,
       .attributes = {{"axis"}, {"largest"}, {"sorted"}},
       .host_inputs = {1},
       .lower = LowerTopK},
  };
}

}  // namespace graphlease::model
