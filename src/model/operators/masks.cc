// Operators that choose each element by its position.

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/number.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/operators/term.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {
namespace {

// Each element's column less its row.
Term Diagonals(Lowering& op, const Dims& dims) {
  const int rank = static_cast<int>(dims.size());
  if (rank < 2)
    return {op, absl::InvalidArgumentError(
                    absl::StrCat("it needs matrices, not ", FormatDims(dims)))};
  const Term rows = Positions(op, dims, rank - 2);
  return Positions(op, dims, rank - 1) - rows;
}

absl::Status LowerTrilu(Lowering& op) {
  const Term diagonal = Diagonals(op, op.Input(0).dims);
  const Term k =
      op.HasInput(1) ? Term(op, op.Reshaped(op.Input(1), {})) : Term(0);
  const Term kept = op.Int("upper", 1) != 0 ? diagonal >= k : diagonal <= k;
  return op.SetOutput(Where(kept, Term(op, op.Input(0)), 0).view());
}

absl::Status LowerEyeLike(Lowering& op) {
  const View& x = op.Input(0);
  const Term ones =
      Equal(Diagonals(op, x.dims), static_cast<double>(op.Int("k", 0)));
  return op.SetOutput(
      ones.As(DataTypeFromOnnx(op.Int("dtype", 0)).value_or(x.type)).view());
}

absl::Status LowerOneHot(Lowering& op) {
  const View& indices = op.Input(0);
  GL_ASSIGN_OR_RETURN(const int axis,
                      ResolveAxis(op.Int("axis", -1), indices.rank() + 1));
  GL_ASSIGN_OR_RETURN(const View given, op.Reshaped(op.Input(1), {}));
  GL_ASSIGN_OR_RETURN(const View values, op.Reshaped(op.Input(2), {2}));
  const int64_t depth =
      Convert(op.Element(given, 0), given.type, DataType::kInt64).integer;
  const View column = InsertAxis(indices, axis);
  Dims dims = column.dims;
  dims[axis] = depth;
  GL_RETURN_IF_ERROR(CheckDims(dims));
  const Term index = Term(op, column).As(DataType::kInt64);
  const Term hot = Where(index < 0, index + static_cast<double>(depth), index);
  return op.SetOutput(Where(Equal(hot, Positions(op, dims, axis)),
                            Term(op, Select(values, 0, 1)),
                            Term(op, Select(values, 0, 0)))
                          .view());
}

}  // namespace

std::vector<Operator> MaskOperators() {
  return {
      {.name = "EyeLike",
       .first_opset = 9,
       .attributes = {{"dtype"}, {"k"}},
       .shape_only_input = 0,
       .lower = LowerEyeLike},
      {.name = "OneHot",
       .first_opset = 11,
       .min_inputs = 3,
       .max_inputs = 3,
       .types = TypeClass::kNumber,
       .attributes = {{"axis"}},
       .host_inputs = {1},
       .lower = LowerOneHot},
      {.name = "Trilu",
       .first_opset = 14,
       .max_inputs = 2,
       .attributes = {{"upper"}},
       .lower = LowerTrilu},
  };
}

}  // namespace graphlease::model
