// Conv and ConvTranspose.

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/model/ir/image_steps.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"
#include "src/model/operators/table.h"
#include "src/model/operators/window.h"
#include "src/tensor/sliding_window.h"

namespace graphlease::model {
namespace {

using List = std::vector<int64_t>;

absl::Status CheckChannels(const View& x, const View& w,
                           const ConvolutionForm& form) {
  const int64_t groups = form.groups;
  if (x.rank() < 3 || x.rank() != w.rank() || groups < 1 || w.count() == 0 ||
      w.dims[0] % groups != 0 ||
      x.dims[1] != (form.transposed ? w.dims[0] : w.dims[1] * groups)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a filter of shape ", FormatDims(w.dims), " in ", groups,
        " groups does not fit an input of shape ", FormatDims(x.dims)));
  }
  return absl::OkStatus();
}

// The reverse of SlideWindow: the dims of the image whose windows are the
// pixels of `in`.
absl::StatusOr<Dims> SpreadWindow(const Node& node, const Dims& in,
                                  Window& window) {
  const AutoPad mode = AutoPadOf(node);
  const auto extra = AttributeOr(node, "output_padding", List());
  // Some exporters list the batch and the channels too.
  const auto shape = AttributeOr(node, "output_shape", List());
  if (!shape.empty() && shape.size() != window.size() &&
      shape.size() != in.size()) {
    return absl::InvalidArgumentError(
        "its output_shape does not fit the rank of its input");
  }
  Dims out = in;
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const int64_t extent = in[i + 1];
    if (extent < 1 || extent > kMaxWindowValue) {
      return absl::InvalidArgumentError(absl::StrCat(
          "axis ", i + 2, " of its input has the unusable extent ", extent));
    }
    const int64_t full = (extent - 1) * axis.stride + axis.span() +
                         (i < extra.size() ? extra[i] : 0);
    if (mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower)
      SplitPadding(full - extent * axis.stride, mode, axis);
    out[i + 1] = shape.empty() ? full - axis.pad_before - axis.pad_after
                               : shape[shape.size() - window.size() + i];
    if (out[i + 1] < 1) {
      return absl::InvalidArgumentError(absl::StrCat(
          "axis ", i + 2, " of its result would have extent ", out[i + 1]));
    }
    if (!shape.empty()) SplitPadding(full - out[i + 1], mode, axis);
  }
  return out;
}

absl::Status LowerConvolution(Lowering& op, bool transposed) {
  const View& w = op.Input(1);
  Convolution step{
      .form = {.groups = op.Int("group", 1), .transposed = transposed}};
  GL_RETURN_IF_ERROR(CheckChannels(op.Input(0), w, step.form));
  step.in = ChannelsLast(op.Input(0));
  step.filter = ChannelsLast(w);
  Window& window = step.form.window;
  GL_ASSIGN_OR_RETURN(
      window, WindowOf(op.node(), Dims(w.dims.begin() + 2, w.dims.end())));
  GL_ASSIGN_OR_RETURN(Dims dims, (transposed ? SpreadWindow : SlideWindow)(
                                     op.node(), step.in.dims, window));
  dims.back() = transposed ? w.dims[1] * step.form.groups : w.dims[0];
  if (op.HasInput(2)) {
    step.bias = op.Input(2);
    if (step.bias->dims != Dims{dims.back()}) {
      return absl::InvalidArgumentError(
          absl::StrCat("a bias of shape ", FormatDims(step.bias->dims),
                       " does not fit ", dims.back(), " channels"));
    }
  }
  GL_ASSIGN_OR_RETURN(step.out, op.Allocate(w.type, dims));
  GL_ASSIGN_OR_RETURN(const View out, op.Emit(std::move(step)));
  return op.SetOutput(ChannelsFirst(out));
}

}  // namespace

std::vector<Operator> ConvolutionOperators() {
  return {
      {.name = "Conv",
       .min_inputs = 2,
       .max_inputs = 3,
       .types = TypeClass::kComputeFloat,
       .attributes = WindowAttributes({{"group"}}),
       .runs_on_host = false,
       .check = CheckWindow,
       .lower = [](Lowering& op) { return LowerConvolution(op, false); },
       .declines = "more than three spatial axes"},
      {.name = "ConvTranspose",
       .min_inputs = 2,
       .max_inputs = 3,
       .types = TypeClass::kComputeFloat,
       .attributes = WindowAttributes({{"group"},
                                       {"output_padding", AttributeKind::kInts},
                                       {"output_shape", AttributeKind::kInts}}),
       .runs_on_host = false,
       .check = CheckWindow,
       .lower = [](Lowering& op) { return LowerConvolution(op, true); },
       .declines = "more than three spatial axes"},
  };
}

}  // namespace graphlease::model
