#include "src/model/operators/term.h"

#include <cmath>
#include <cstdint>

#include "absl/status/statusor.h"
#include "src/base/status_macros.h"
#include "src/model/host/emitter.h"
#include "src/model/ir/number.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {

Term Term::As(DataType type) const {
  return view_.ok() ? Term(*emitter_, emitter_->Cast(*view_, type)) : *this;
}

Term Term::Widened() const {
  return view_.ok() && IsFloat(view_->type) && SizeOf(view_->type) == 2
             ? As(DataType::kFloat32)
             : *this;
}

absl::StatusOr<View> Term::ViewBeside(const Term& other) const {
  if (emitter_ != nullptr) return view_;
  GL_RETURN_IF_ERROR(other.view_.status());
  return other.emitter_->Scalar(other.view_->type, number_);
}

Term Map(Opcode opcode, const Term& a) {
  if (!a.view_.ok()) return a;
  return {a.emitter(), a.emitter().Map(opcode, a.view_->type, {*a.view_})};
}

Term Map(Opcode opcode, const Term& a, const Term& b) {
  Emitter& emitter = a.emitter_ != nullptr ? a.emitter() : b.emitter();
  const auto emit = [&]() -> absl::StatusOr<View> {
    GL_ASSIGN_OR_RETURN(const View left, a.ViewBeside(b));
    GL_ASSIGN_OR_RETURN(const View right, b.ViewBeside(a));
    return emitter.Map(opcode, left.type, {left, right});
  };
  return {emitter, emit()};
}

Term Where(const Term& condition, const Term& a, const Term& b) {
  const auto emit = [&]() -> absl::StatusOr<View> {
    GL_RETURN_IF_ERROR(condition.view_.status());
    GL_ASSIGN_OR_RETURN(const View yes, a.ViewBeside(b));
    GL_ASSIGN_OR_RETURN(const View no, b.ViewBeside(a));
    return condition.emitter().Map(Opcode::kSelect, yes.type,
                                   {*condition.view_, yes, no});
  };
  return {condition.emitter(), emit()};
}

Term Positions(Emitter& emitter, const Dims& dims, int axis) {
  Dims line(dims.size(), 1);
  line[axis] = dims[axis];
  const auto multiples = [&emitter](const Dims& shape, int64_t step) {
    return Term(emitter,
                emitter.Generate(DataType::kInt64, shape, [step](int64_t i) {
                  return Number{.integer = i * step};
                }));
  };
  const int64_t count = dims[axis];
  if (count <= kMaxTableElements) return multiples(line, 1);
  // The sum of two short tables.
  const auto row = static_cast<int64_t>(std::sqrt(count));
  Term grid = multiples({count / row + 1, 1}, row) + multiples({row}, 1);
  if (!grid.view().ok()) return grid;
  return {emitter, DenseView(grid.view()->buffer, DataType::kInt64, line)};
}

Term IntegerList(Emitter& emitter, const Dims& values) {
  return {emitter, emitter.Generate(DataType::kInt64, {std::ssize(values)},
                                    [&values](int64_t i) {
                                      return Number{.integer = values[i]};
                                    })};
}

}  // namespace graphlease::model
