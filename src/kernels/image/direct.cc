#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "src/base/status_macros.h"
#include "src/kernels/image/convolution_paths.h"
#include "src/kernels/image/direct_kernel.h"
#include "src/kernels/image/planes.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

using Params = DirectParams;

// What the system keeps of a multiprocessor's shared memory for each block.
constexpr int64_t kReservedSharedBytes = 1024;

// Half a warp loads a step of four neighbouring windows at once. Those meet no
// bank twice if they lie an odd number of steps apart.
int64_t SharedPixelBytes(int64_t quads, int stride) {
  constexpr int kStepBytes = 4 * Params::kQuadBytes;
  const int64_t least = quads * Params::kQuadBytes;
  if (least % kChunkBytes != 0 || least < kStepBytes) return least;
  for (int64_t bytes = least; bytes < least + 2 * kStepBytes;
       bytes += kChunkBytes) {
    if (bytes * stride % (2 * kStepBytes) == kStepBytes) return bytes;
  }
  return least;
}

struct Tile {
  int64_t width = 0;
  int64_t height = 0;
  int64_t across = 0;
  int64_t down = 0;
  // The pixels of the input under it.
  double patch = 0;
};

Tile BestTile(const PlaneWindow& window) {
  const auto cost = [](const Tile& tile) {
    return static_cast<double>(tile.across * tile.down) *
           (tile.patch + 2 * Params::kTilePixels);
  };
  Tile best;
  for (const int64_t width : {8, 16, 32, Params::kTilePixels}) {
    const int64_t height = Params::kTilePixels / width;
    const Tile tile = {width, height,
                       DivideRoundingUp(window.columns.output_extent, width),
                       DivideRoundingUp(window.rows.output_extent, height),
                       static_cast<double>(window.rows.Reach(height)) *
                           static_cast<double>(window.columns.Reach(width))};
    if (best.width == 0 || cost(tile) <= cost(best)) best = tile;
  }
  return best;
}

bool HasChunks(const Target& target, const std::optional<View>& view) {
  return !view || (view->dims.back() * SizeOf(view->type) % kChunkBytes == 0 &&
                   HasAlignedRows(target, *view, kChunkBytes));
}

absl::Status LaunchDirect(Frame& frame, const Convolution& step, Params params,
                          int64_t shared_bytes, int64_t room) {
  params.overflow = frame.OverflowFlag(step.out);
  const int slabs_at_once = params.slabs % 2 == 0 ? 2 : 1;
  params.prefetches = !getenv("V_OLD");
  // As far as the registers go.
  room = std::min<int64_t>(room, Params::kMinBlocksPerMultiprocessor *
                                     Params::kMaxSlabsAtOnce / slabs_at_once);
  GL_ASSIGN_OR_RETURN(
      LaunchShape shape,
      BlockShape(std::min<int64_t>(params.tiles,
                                   room * frame.device().multiprocessors),
                 dim3(Params::kTilePixels, slabs_at_once)));
  shape.shared_bytes = static_cast<size_t>(shared_bytes);
  return frame.recorder().Launch(
      "convolution", DirectKernelFor(step.out.type), shape, frame.Read(step.in),
      frame.Read(step.filter), frame.Read(step.bias), frame.Read(step.residual),
      frame.Write(step.out), params);
}

}  // namespace

Offer OfferDirect(const Target& target, const Convolution& convolution) {
  const ConvolutionForm& form = convolution.form;
  const View& in = convolution.in;
  const View& out = convolution.out;
  const auto window = PlaneWindowOf(form.window, in, out);
  const auto input = PlaneLayoutOf(in);
  const auto output = PlaneLayoutOf(out);
  const auto residual = PlaneLayoutOf(convolution.residual.value_or(out));
  if (SizeOf(out.type) != 2 || form.transposed || form.groups != 1 || !window ||
      !input || !output || !residual || in.count() == 0 ||
      !IsDense(convolution.filter) ||
      (convolution.bias && !IsDense(*convolution.bias)) ||
      !HasChunks(target, out) || !HasChunks(target, convolution.residual))
    return Decline();

  const auto limit =
      static_cast<int64_t>(target.device().max_shared_bytes_per_block);
  const int64_t channels = in.dims.back();
  const int64_t quads = DivideRoundingUp(channels, 4);
  const int64_t pixel_bytes = SharedPixelBytes(quads, window->columns.stride);
  const Tile tile = BestTile(*window);
  const int64_t tiles = out.dims[0] * tile.across * tile.down;
  if (tile.patch * static_cast<double>(pixel_bytes) >
          static_cast<double>(limit) ||
      convolution.filter.count() > limit || !std::in_range<int>(tiles))
    return Decline();
  const auto patch = static_cast<int64_t>(tile.patch);
  const int64_t window_quads = quads * window->rows.taps * window->columns.taps;
  const int64_t steps = DivideRoundingUp(window_quads, 4);
  const int64_t slabs =
      DivideRoundingUp(out.dims.back(), Params::kSlabChannels);
  const int64_t offsets_start = slabs * steps * Params::kStepBytes;
  const int64_t bias_start = offsets_start + 4 * steps * int64_t{sizeof(int)};
  const int64_t patch_start =
      bias_start + slabs * Params::kSlabChannels * int64_t{sizeof(float)};
  const int64_t shared_bytes = patch_start + patch * pixel_bytes;
  // One block loads while another multiplies.
  const int64_t room =
      (limit + kReservedSharedBytes) / (shared_bytes + kReservedSharedBytes);
  if (room < 2) return Decline();

  const bool in_chunks = HasChunks(target, in);
  const auto narrow = [](int64_t n) { return static_cast<int>(n); };
  const Params params = {
      .rows = window->rows,
      .columns = window->columns,
      .input = *input,
      .residual = *residual,
      .output = *output,
      .filter_start = ByteOffset(convolution.filter),
      .bias_start = convolution.bias ? ByteOffset(*convolution.bias) : 0,
      .input_channels = narrow(channels),
      .output_channels = narrow(out.dims.back()),
      .slabs = narrow(slabs),
      .steps = narrow(steps),
      .window_quads = narrow(window_quads),
      .pixel_quads = Divisor(quads),
      .slab_steps = Divisor(steps),
      .tiles = static_cast<uint32_t>(tiles),
      .tiles_across = Divisor(tile.across),
      .tiles_down = Divisor(tile.down),
      .tile_width = narrow(tile.width),
      .tile_height = narrow(tile.height),
      .in_chunks = in_chunks,
      .patch_pixels = static_cast<uint32_t>(patch),
      .pixel_chunks = Divisor(DivideRoundingUp(quads, 2)),
      .patch_width = Divisor(window->columns.Reach(tile.width)),
      .pixel_bytes = narrow(pixel_bytes),
      .offsets_start = narrow(offsets_start),
      .bias_copy_start = narrow(bias_start),
      .patch_start = narrow(patch_start),
      .filter_has_quads =
          channels % 4 == 0 &&
          HasAlignedRows(target, convolution.filter, Params::kQuadBytes),
      .weights_are_constant = target.IsConstant(convolution.filter) &&
                              target.IsConstant(convolution.bias),
      .has_bias = convolution.bias.has_value(),
      .has_residual = convolution.residual.has_value(),
      .activation = form.activation};
  return {[=, &convolution](Frame& frame) {
    return LaunchDirect(frame, convolution, params, shared_bytes, room);
  }};
}

}  // namespace graphlease::kernels
