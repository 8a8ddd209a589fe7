#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>

#include "absl/status/status.h"
#include "src/base/status_macros.h"
#include "src/kernels/image/convolution_paths.h"
#include "src/kernels/image/depthwise_tiles_kernel.h"
#include "src/kernels/image/planes.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

using Params = DepthwiseTilesParams;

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

struct Tile {
  int strip_pixels = 0;
  // In strips.
  int64_t width = 0;
  int64_t height = 0;
  int64_t across = 0;
  int64_t down = 0;
  // In shared memory.
  int64_t patch_start = 0;
  int64_t row_bytes = 0;
  int64_t bytes = 0;
};

// In instructions of one thread, roughly.
double CostOf(const Tile& tile, const PlaneWindow& window) {
  const int pixels = tile.strip_pixels;
  const double row = 2.0 * pixels * window.columns.taps +
                     3.0 * static_cast<double>(window.columns.Reach(pixels));
  const double strip = 250 + 15 * pixels + window.rows.taps * row;
  const int64_t warps = DivideRoundingUp(tile.width * tile.height, 2);
  return static_cast<double>(tile.across * tile.down) *
         (2 * static_cast<double>(warps) * strip +
          static_cast<double>(tile.bytes - tile.patch_start) / 12);
}

// Empty if none fits shared memory.
std::optional<Tile> BestTile(const Target& target, const View& out,
                             const PlaneWindow& window) {
  constexpr int64_t kMaxSharedBytes = 56 << 10;
  // A small image is spread over more threads and multiprocessors.
  const bool is_large = FillsDevice(target, out);
  const int most_strips = Params::kMaxStrips / (is_large ? 1 : 2);
  const int64_t rows = window.rows.output_extent;
  const int64_t taps = int64_t{window.rows.taps} * window.columns.taps;
  std::optional<Tile> best;
  for (const int pixels : {Params::kShortStrip, Params::kLongStrip}) {
    if (taps > kMaxSharedBytes ||
        (pixels == Params::kLongStrip &&
         (!is_large || out.type != DataType::kFloat16)))
      break;
    const int64_t strips =
        DivideRoundingUp(window.columns.output_extent, pixels);
    for (int64_t width = 1; width <= std::min<int64_t>(strips, most_strips);
         ++width) {
      for (const int64_t most :
           {most_strips / width, most_strips / width / 2}) {
        if (most == 0) continue;
        Tile tile = {.strip_pixels = pixels,
                     .width = width,
                     .across = DivideRoundingUp(strips, width),
                     .down = DivideRoundingUp(rows, most),
                     .patch_start =
                         taps * Params::kSlabChannels * int64_t{sizeof(float)}};
        tile.height = DivideRoundingUp(rows, tile.down);
        tile.row_bytes =
            PatchRowBytes(window.columns.Reach(width * pixels) *
                              Params::kSlabChannels * SizeOf(out.type),
                          window.rows.stride);
        if (tile.row_bytes > kMaxSharedBytes) continue;
        tile.bytes =
            tile.patch_start + window.rows.Reach(tile.height) * tile.row_bytes;
        if (tile.bytes <= kMaxSharedBytes &&
            (!best || CostOf(tile, window) < CostOf(*best, window)))
          best = tile;
      }
    }
  }
  return best;
}

}  // namespace

Offer OfferDepthwiseTiles(const Target& target, const Convolution& step) {
  const View& out = step.out;
  const int size = SizeOf(out.type);
  const int64_t channels = out.dims.back();
  const auto has_chunks = [&](const std::optional<View>& view) {
    return !view || HasAlignedRows(target, *view, kChunkBytes);
  };
  const auto window = PlaneWindowOf(step.form.window, step.in, out);
  const auto input = PlaneLayoutOf(step.in);
  const auto filter = PlaneLayoutOf(AsImage(step.filter));
  const auto residual = PlaneLayoutOf(step.residual.value_or(out));
  const auto output = PlaneLayoutOf(out);
  if (channels != step.form.groups || channels * size % kChunkBytes != 0 ||
      !has_chunks(step.in) || !has_chunks(step.residual) || !has_chunks(out) ||
      !window || !input || !filter || !residual || !output)
    return Decline();

  const std::optional<Tile> best = BestTile(target, out, *window);
  if (!best.has_value()) return Decline();
  const Tile tile = *best;
  const int64_t tile_width = tile.width * tile.strip_pixels;
  const int64_t patch_width = window->columns.Reach(tile_width);
  const int64_t patch_height = window->rows.Reach(tile.height);
  const int64_t slabs = DivideRoundingUp(channels, Params::kSlabChannels);
  constexpr int64_t kResidentStrips = 48;
  const int64_t early_blocks =
      target.IsConstant(step.filter) && target.IsConstant(step.bias) &&
              !getenv("V_OLD")
          ? kResidentStrips / (tile.width * tile.height) *
                target.device().multiprocessors
          : 0;
  const Params params = {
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
      .tiles_across = Divisor(tile.across),
      .tiles_down = Divisor(tile.down),
      .tile_height = Divisor(tile.height),
      .tile_width = static_cast<int>(tile_width),
      .patch_width = Divisor(patch_width),
      .patch_pixels = static_cast<uint32_t>(patch_height * patch_width),
      .patch_start = static_cast<int>(tile.patch_start),
      .patch_row_bytes = static_cast<int>(tile.row_bytes),
      .early_blocks = static_cast<uint32_t>(early_blocks),
      .has_bias = step.bias.has_value(),
      .has_residual = step.residual.has_value(),
      .activation = step.form.activation};
  const int64_t blocks = out.dims[0] * tile.down * tile.across * slabs;
  return {
      [=, &step](Frame& frame) -> absl::Status {
        Params watched = params;
        watched.overflow = frame.OverflowFlag(step.out);
        GL_ASSIGN_OR_RETURN(
            LaunchShape shape,
            BlockShape(blocks, dim3(Params::kPairs, tile.width * tile.height)));
        shape.shared_bytes = static_cast<size_t>(tile.bytes);
        return frame.recorder().Launch(
            "depthwise",
            DepthwiseTilesKernelFor(step.out.type, tile.strip_pixels), shape,
            frame.Read(step.in), frame.Read(step.filter), frame.Read(step.bias),
            frame.Read(step.residual), frame.Write(step.out), watched);
      },
      "tiled"};
}

}  // namespace graphlease::kernels
