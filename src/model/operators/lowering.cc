#include "src/model/operators/lowering.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/graph.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/tensor/data_type.h"

namespace graphlease::model {

absl::StatusOr<int> ResolveAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    return absl::InvalidArgumentError(
        absl::StrCat("axis ", axis, " is out of range for rank ", rank));
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

absl::StatusOr<Dims> ResolveAxes(const Dims& axes, int rank) {
  Dims resolved;
  for (const int64_t given : axes) {
    GL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, rank));
    if (std::ranges::count(resolved, axis) > 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("axes ", FormatDims(axes), " name an axis twice"));
    }
    resolved.push_back(axis);
  }
  return resolved;
}

Dims AxesFrom(int first, int rank) {
  Dims axes(rank - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

View SwapWithLast(const View& view, int axis) {
  Dims order = AxesFrom(0, view.rank());
  std::swap(order[axis], order.back());
  return Permute(view, order);
}

absl::StatusOr<Dims> Lowering::Ints(int input) const {
  constexpr int64_t kMaxListLength = 1 << 20;
  const View& view = Input(input);
  if (!IsOnHost(view)) {
    return absl::InternalError(
        absl::StrCat("input ", input, " is not known on the host"));
  }
  if (IsFloat(view.type) || view.rank() > 1 || view.count() > kMaxListLength) {
    return absl::InvalidArgumentError(
        absl::StrCat("input ", input, " must be a short list of integers, not ",
                     NameOf(view.type), FormatDims(view.dims)));
  }
  Dims list;
  for (int64_t i = 0; i < view.count(); ++i)
    list.push_back(Element(view, i).integer);
  return list;
}

absl::StatusOr<Dims> Lowering::Ints(int input,
                                    std::string_view attribute) const {
  if (HasInput(input)) return Ints(input);
  const auto* list = FindAttribute<std::vector<int64_t>>(node_, attribute);
  return list == nullptr ? Dims() : Dims(list->begin(), list->end());
}

absl::StatusOr<int64_t> Lowering::IntInput(int input) const {
  const View& view = Input(input);
  if (view.count() == 1 && IsOnHost(view) && !IsFloat(view.type))
    return Element(view, 0).integer;
  return absl::InvalidArgumentError(
      absl::StrCat("input ", input, " must be one integer, not ",
                   NameOf(view.type), FormatDims(view.dims)));
}

absl::StatusOr<View> Lowering::InputAs(int input, const Dims& dims) {
  GL_RETURN_IF_ERROR(CheckDims(dims));
  if (Input(input).count() == ElementCount(dims))
    return Reshaped(Input(input), dims);
  return absl::InvalidArgumentError(absl::StrCat(
      "input ", input, " has shape ", FormatDims(Input(input).dims),
      " and must have ", FormatDims(dims)));
}

absl::Status Lowering::SetOutput(absl::StatusOr<View> view, int index) {
  GL_RETURN_IF_ERROR(view.status());
  GL_RETURN_IF_ERROR(CheckDims(view->dims));
  if (node_.outputs[index] != kNoValue)
    values_[node_.outputs[index]] = *std::move(view);
  return absl::OkStatus();
}

}  // namespace graphlease::model
