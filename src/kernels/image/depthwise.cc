#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "src/base/status_macros.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/image/convolution_paths.h"
#include "src/kernels/image/depthwise_kernel.h"
#include "src/kernels/image/depthwise_tiles_kernel.h"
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

// Empty if its pixels cannot be counted in ints.
std::optional<Params::Axis> AxisOf(const Convolution& step, int axis) {
  if (axis < 0) return Params::Axis{1, 1, 1, 1, 1, 0};
  const WindowAxis& window = step.form.window[axis];
  const int64_t in = step.in.dims[1 + axis];
  const int64_t out = step.out.dims[1 + axis];
  constexpr int64_t kLimit = int64_t{1} << 28;
  if (std::max({in, out, window.span(), window.pad_before}) > kLimit ||
      (out + kDepthwisePixels) * window.stride > kLimit)
    return std::nullopt;
  const auto narrow = [](int64_t n) { return static_cast<int>(n); };
  return Params::Axis{narrow(in),
                      narrow(out),
                      narrow(window.taps),
                      narrow(window.stride),
                      narrow(window.dilation),
                      narrow(window.pad_before)};
}

// The filter as one image.
View TapsOf(const View& filter) {
  View taps = filter;
  std::swap(taps.dims.front(), taps.dims.back());
  std::swap(taps.strides.front(), taps.strides.back());
  return taps;
}

// Adjacent threads have adjacent channels, so a large image is transposed
// first.
absl::Status LaunchOnChannelsLast(Frame& frame, const Convolution& given) {
  Convolution step = given;
  GL_ASSIGN_OR_RETURN(step.in, frame.Scratch(given.in.type, given.in.dims));
  GL_RETURN_IF_ERROR(Copy(frame, given.in, step.in));
  return OfferDepthwise(frame, step).launch(frame);
}

using TilesParams = DepthwiseTilesParams;

// The two halves of a warp take neighbouring rows of the output, which should
// lie in different halves of the banks.
int64_t PatchRowBytes(int64_t least, int stride) {
  constexpr int kBankBytes = 128;
  for (int64_t bytes = least; bytes < least + kBankBytes;
       bytes += kChunkBytes) {
    if (bytes * stride % kBankBytes == kBankBytes / 2) return bytes;
  }
  return least;
}

// In strips.
struct Tile {
  int64_t width;
  int64_t height;
};

// The one that leaves the least to do, in pixels to copy and idle threads.
Tile BestTile(const PlaneWindow& window, int most_strips) {
  constexpr int kPixels = TilesParams::kStripPixels;
  const int64_t rows = window.rows.output_extent;
  const int64_t strips =
      DivideRoundingUp(window.columns.output_extent, kPixels);
  Tile best = {};
  double least = 0;
  for (int64_t width = 1; width <= std::min<int64_t>(strips, most_strips);
       ++width) {
    const int64_t down = DivideRoundingUp(rows, most_strips / width);
    const int64_t height = DivideRoundingUp(rows, down);
    const double patch =
        static_cast<double>(window.rows.Reach(height)) *
        static_cast<double>(window.columns.Reach(width * kPixels));
    const double work =
        static_cast<double>(window.rows.taps) * window.columns.taps *
        static_cast<double>((width * height + 1) / 2 * 2 * kPixels);
    const double cost =
        static_cast<double>(down * DivideRoundingUp(strips, width)) *
        (2 * patch + work);
    if (width == 1 || cost < least) {
      best = {width, height};
      least = cost;
    }
  }
  return best;
}

Offer OfferDepthwiseTiles(const Target& target, const Convolution& step) {
  constexpr double kMaxSharedBytes = 56 << 10;
  const View& out = step.out;
  const int size = SizeOf(out.type);
  const int64_t channels = out.dims.back();
  const auto has_chunks = [&](const std::optional<View>& view) {
    return !view || HasAlignedRows(target, *view, kChunkBytes);
  };
  const auto window = PlaneWindowOf(step.form.window, step.in, out);
  const auto input = PlaneLayoutOf(step.in);
  const auto filter = PlaneLayoutOf(TapsOf(step.filter));
  const auto residual = PlaneLayoutOf(step.residual.value_or(out));
  const auto output = PlaneLayoutOf(out);
  if (channels != step.form.groups || channels * size % kChunkBytes != 0 ||
      !has_chunks(step.in) || !has_chunks(step.residual) || !has_chunks(out) ||
      !window || !input || !filter || !residual || !output)
    return Decline();

  // A small image is spread over more multiprocessors.
  const Tile tile = BestTile(
      *window, TilesParams::kMaxStrips /
                   (FillsDevice(target, out) && !getenv("V_DW8") ? 1 : 2));
  const int64_t tile_width = tile.width * TilesParams::kStripPixels;
  const int64_t patch_width = window->columns.Reach(tile_width);
  const int64_t patch_height = window->rows.Reach(tile.height);
  const int64_t row_bytes = PatchRowBytes(
      patch_width * TilesParams::kSlabChannels * size, window->rows.stride);
  const int64_t slabs = DivideRoundingUp(channels, TilesParams::kSlabChannels);
  const int64_t across = DivideRoundingUp(out.dims[out.rank() - 2], tile_width);
  const int64_t down =
      DivideRoundingUp(window->rows.output_extent, tile.height);
  const int64_t patch_start = step.filter.count() / channels *
                              TilesParams::kSlabChannels *
                              int64_t{sizeof(float)};
  const double shared_bytes =
      static_cast<double>(patch_start) +
      static_cast<double>(patch_height) * static_cast<double>(row_bytes);
  if (shared_bytes > kMaxSharedBytes) return Decline();
  const TilesParams params = {
      .rows = window->rows,
      .columns = window->columns,
      .input = *input,
      .filter = *filter,
      .residual = *residual,
      .output = *output,
      .bias_start = step.bias ? ByteOffset(*step.bias) : 0,
      .bias_stride = step.bias ? ByteStride(*step.bias, 0) : 0,
      .channels = static_cast<int>(channels),
      .column_taps = Divisor(window->columns.taps),
      .slabs = Divisor(slabs),
      .tiles_across = Divisor(across),
      .tiles_down = Divisor(down),
      .tile_height = Divisor(tile.height),
      .tile_width = static_cast<int>(tile_width),
      .patch_width = Divisor(patch_width),
      .patch_pixels = static_cast<uint32_t>(patch_height * patch_width),
      .patch_start = static_cast<int>(patch_start),
      .patch_row_bytes = static_cast<int>(row_bytes),
      .has_bias = step.bias.has_value(),
      .has_residual = step.residual.has_value(),
      .activation = step.form.activation};
  const int64_t blocks = out.dims[0] * down * across * slabs;
  return {
      [=, &step](Frame& frame) -> absl::Status {
        TilesParams watched = params;
        watched.overflow = frame.OverflowFlag(step.out);
        GL_ASSIGN_OR_RETURN(LaunchShape shape,
                            BlockShape(blocks, dim3(TilesParams::kPairs,
                                                    tile.width * tile.height)));
        shape.shared_bytes = static_cast<size_t>(shared_bytes);
        return frame.recorder().Launch(
            "depthwise", DepthwiseTilesKernelFor(step.out.type), shape,
            frame.Read(step.in), frame.Read(step.filter), frame.Read(step.bias),
            frame.Read(step.residual), frame.Write(step.out), watched);
      },
      "tiled"};
}

}  // namespace

Offer OfferDepthwise(const Target& target, const Convolution& convolution) {
  if (!IsDepthwise(convolution)) return Decline();
  const View& out = convolution.out;
  const int axes = out.rank() - 2;
  const int64_t channels = out.dims.back();
  const auto rows = AxisOf(convolution, axes - 2);
  const auto columns = AxisOf(convolution, axes - 1);
  if (convolution.form.transposed || axes > 2 ||
      !std::in_range<int>(channels) || !rows || !columns)
    return Decline(
        "the depthwise kernel needs one or two axes, and no transposed "
        "convolution");
  if (convolution.in.strides.back() != 1 && FillsDevice(target, convolution.in))
    return InScratchScope(Always<LaunchOnChannelsLast>(target, convolution));
  if (Offer tiled = OfferDepthwiseTiles(target, convolution); tiled.launch)
    return tiled;
  const View taps = TapsOf(convolution.filter);
  const auto has_quads = [&](const std::optional<View>& view) {
    return !view || HasAlignedRows(target, *view, 4 * SizeOf(out.type));
  };
  const bool in_quads = channels == convolution.form.groups &&
                        channels % 4 == 0 && has_quads(convolution.in) &&
                        has_quads(taps) && has_quads(convolution.bias) &&
                        has_quads(convolution.residual) && has_quads(out);
  const int64_t channel_groups = in_quads ? channels / 4 : channels;
  const int64_t groups =
      DivideRoundingUp(columns->output_extent, kDepthwisePixels);
  const Params params = {
      .threads = out.dims[0] * rows->output_extent * groups * channel_groups,
      .channel_groups = static_cast<int>(channel_groups),
      .multiplier = static_cast<int>(channels / convolution.form.groups),
      .column_groups = static_cast<int>(groups),
      .rows = *rows,
      .columns = *columns,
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
