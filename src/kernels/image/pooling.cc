#include "src/kernels/image/pooling.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "src/base/status_macros.h"
#include "src/kernels/image/planes.h"
#include "src/kernels/image/pooling_kernel.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

struct Walk {
  PixelWalk params;
  PixelKernels kernels;
};

std::optional<Walk> WalkOf(const Target& target, const View& in,
                           const View& out, bool may_take_chunks) {
  const std::optional<PlaneLayout> input = PlaneLayoutOf(in);
  const std::optional<PlaneLayout> output = PlaneLayoutOf(out);
  const int64_t channels = out.dims.back();
  if (!input || !output || !std::in_range<int>(in.count())) return std::nullopt;
  const int chunk = kChunkBytes / SizeOf(out.type);
  const bool in_chunks = channels % chunk == 0 &&
                         HasAlignedRows(target, in, kChunkBytes) &&
                         HasAlignedRows(target, out, kChunkBytes);
  PixelShare share = in_chunks ? PixelShare::kChunk : PixelShare::kChannels;
  int own = in_chunks ? chunk : PixelWalk::kParts;
  // Two threads at least, for whole sectors.
  if (in_chunks && may_take_chunks && FillsDevice(target, out) &&
      channels % (2 * PixelWalk::kParts * chunk) == 0) {
    share = PixelShare::kChunks;
    own *= PixelWalk::kParts;
  }
  const int64_t groups = DivideRoundingUp(channels, own);
  const int64_t threads = out.count() / channels * groups;
  if (!std::in_range<int>(threads + kMaxBlockThreads)) return std::nullopt;
  return Walk{
      {.threads = static_cast<uint32_t>(threads),
       .channels = static_cast<int>(channels),
       .channel_groups = Divisor(groups),
       .columns = Divisor(out.dims[out.rank() - 2]),
       .rows = Divisor(out.rank() == 4 ? out.dims[1] : 1),
       .is_planar = output->column != 0 &&
                    std::abs(output->column) < std::abs(output->channel),
       .input = *input,
       .output = *output},
      PixelKernelsFor(out.type, share)};
}

}  // namespace

Offer OfferPixelPool(const Target& target, const Pool& pool) {
  const std::optional<Walk> walk =
      WalkOf(target, pool.in, pool.out, /*may_take_chunks=*/false);
  const auto window = PlaneWindowOf(pool.window, pool.in, pool.out);
  if (!walk || !window || window->rows.dilation > 1 ||
      window->columns.dilation > 1)
    return Decline();
  const auto padded = [](const PlaneAxis& axis, const WindowAxis& given) {
    return axis.pad + axis.input_extent + static_cast<int>(given.pad_after);
  };
  const PixelPoolParams params = {
      .walk = walk->params,
      .pooling = pool.pooling,
      .rows = window->rows,
      .columns = window->columns,
      .padded_height =
          pool.window.size() == 2 ? padded(window->rows, pool.window[0]) : 1,
      .padded_width = padded(window->columns, pool.window.back())};
  return {[params, kernel = walk->kernels.pool,
           &pool](Frame& frame) -> absl::Status {
    GL_ASSIGN_OR_RETURN(const LaunchShape shape,
                        FlatShape(params.walk.threads));
    return frame.recorder().Launch("pool", kernel, shape, frame.Read(pool.in),
                                   frame.Write(pool.out), params);
  }};
}

Offer OfferPixelResample(const Target& target, const Resample& resample) {
  const std::optional<Walk> walk =
      WalkOf(target, resample.in, resample.out, /*may_take_chunks=*/true);
  const auto has_small_tables = [](const Taps& taps) {
    return IsDense(taps.sources) && IsDense(taps.weights) &&
           taps.sources.count() > 0 && std::in_range<int>(taps.sources.count());
  };
  if (!walk || !std::ranges::all_of(resample.axes, has_small_tables))
    return Decline();
  const auto axis_of = [&resample](size_t i) {
    const Taps& taps = resample.axes[i];
    return PixelResampleParams::Axis{static_cast<int>(resample.in.dims[i + 1]),
                                     static_cast<int>(taps.sources.dims[1]),
                                     ByteOffset(taps.sources),
                                     ByteOffset(taps.weights)};
  };
  PixelResampleParams params = {.walk = walk->params,
                                .columns = axis_of(resample.axes.size() - 1),
                                .outside = resample.outside};
  if (resample.axes.size() == 2) params.rows = axis_of(0);
  return {[params, kernel = walk->kernels.resample,
           &resample](Frame& frame) -> absl::Status {
    PixelResampleParams watched = params;
    watched.overflow = frame.OverflowFlag(resample.out);
    const Taps& rows = resample.axes.front();
    const Taps& columns = resample.axes.back();
    GL_ASSIGN_OR_RETURN(const LaunchShape shape,
                        FlatShape(params.walk.threads));
    return frame.recorder().Launch(
        "resample", kernel, shape, frame.Read(resample.in),
        frame.Read(rows.sources), frame.Read(rows.weights),
        frame.Read(columns.sources), frame.Read(columns.weights),
        frame.Write(resample.out), watched);
  }};
}

}  // namespace graphlease::kernels
