// Conv, ConvTranspose and NhwcConv.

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

// All three have their channels first.
absl::StatusOr<View> Convolve(Lowering& op, const View& x, const View& w,
                              bool transposed) {
  Convolution step{
      .form = {.groups = op.Int("group", 1), .transposed = transposed}};
  GL_RETURN_IF_ERROR(CheckChannels(x, w, step.form));
  step.in = ChannelsLast(x);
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
  return ChannelsFirst(out);
}

absl::Status LowerConvolution(Lowering& op, bool transposed) {
  return op.SetOutput(Convolve(op, op.Input(0), op.Input(1), transposed));
}

absl::Status LowerNhwcConv(Lowering& op) {
  if (op.Input(0).rank() < 3 || op.Input(1).rank() < 3)
    return absl::InvalidArgumentError("it needs a spatial axis");
  GL_ASSIGN_OR_RETURN(const View out,
                      Convolve(op, ChannelsFirst(op.Input(0)),
                               ChannelsFirst(op.Input(1)), false));
  return op.SetOutput(ChannelsLast(out));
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
      {.domain = kMicrosoftDomain,
       .name = "NhwcConv",
       .last_opset = 1,
       .min_inputs = 2,
       .max_inputs = 3,
       .types = TypeClass::kComputeFloat,
       .attributes = WindowAttributes({{"group"}}),
       .runs_on_host = false,
       .check = CheckWindow,
       .lower = LowerNhwcConv,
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
