#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "src/base/status_macros.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/image/convolution_paths.h"
#include "src/kernels/image/depthwise_kernel.h"
#include "src/kernels/image/planes.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/scratch_scope.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

using Params = DepthwiseParams;

// Of an image with one or two spatial axes.
Params::Tensor TensorOf(const View& view) {
  return {ByteOffset(view), ByteStride(view, 0),
          view.rank() == 4 ? ByteStride(view, 1) : 0, ByteStride(view, -2),
          ByteStride(view, -1)};
}

// Adjacent threads have adjacent channels, so a large image is transposed
// first.
absl::Status LaunchOnChannelsLast(Frame& frame, const Convolution& given) {
  Convolution step = given;
  GL_ASSIGN_OR_RETURN(step.in, frame.Scratch(given.in.type, given.in.dims));
  GL_RETURN_IF_ERROR(Copy(frame, given.in, step.in));
  return OfferDepthwise(frame, step).launch(frame);
}

}  // namespace

Offer OfferDepthwise(const Target& target, const Convolution& convolution) {
  if (!IsDepthwise(convolution)) return Decline();
  const View& out = convolution.out;
  const int64_t channels = out.dims.back();
  const auto window =
      PlaneWindowOf(convolution.form.window, convolution.in, out);
  if (convolution.form.transposed || !std::in_range<int>(channels) || !window)
    return Decline(
        "the depthwise kernel needs one or two axes, and no transposed "
        "convolution");
  if (convolution.in.strides.back() != 1 && FillsDevice(target, convolution.in))
    return InScratchScope(Always<LaunchOnChannelsLast>(target, convolution));
  if (Offer tiled = OfferDepthwiseTiles(target, convolution); tiled.launch)
    return tiled;
  const View taps = AsImage(convolution.filter);
  const auto has_quads = [&](const std::optional<View>& view) {
    return !view || HasAlignedRows(target, *view, 4 * SizeOf(out.type));
  };
  const bool in_quads = channels == convolution.form.groups &&
                        channels % 4 == 0 && has_quads(convolution.in) &&
                        has_quads(taps) && has_quads(convolution.bias) &&
                        has_quads(convolution.residual) && has_quads(out);
  const int64_t channel_groups = in_quads ? channels / 4 : channels;
  const int64_t groups =
      DivideRoundingUp(window->columns.output_extent, kDepthwisePixels);
  const Params params = {
      .threads =
          out.dims[0] * window->rows.output_extent * groups * channel_groups,
      .channel_groups = static_cast<int>(channel_groups),
      .multiplier = static_cast<int>(channels / convolution.form.groups),
      .column_groups = static_cast<int>(groups),
      .rows = window->rows,
      .columns = window->columns,
      .input = TensorOf(convolution.in),
      .filter = TensorOf(taps),
      .residual = TensorOf(convolution.residual.value_or(out)),
      .output = TensorOf(out),
      .bias_start = convolution.bias ? ByteOffset(*convolution.bias) : 0,
      .bias_stride = convolution.bias ? ByteStride(*convolution.bias, 0) : 0,
      .has_bias = convolution.bias.has_value(),
      .has_residual = convolution.residual.has_value(),
      .activation = convolution.form.activation};
  return {
      [&step = convolution, params, in_quads](Frame& frame) -> absl::Status {
        Params watched = params;
        watched.overflow = frame.OverflowFlag(step.out);
        GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.threads));
        return frame.recorder().Launch(
            "depthwise", DepthwiseKernelFor(step.out.type, in_quads), shape,
            frame.Read(step.in), frame.Read(step.filter), frame.Read(step.bias),
            frame.Read(step.residual), frame.Write(step.out), watched);
      }};
}

}  // namespace graphlease::kernels
