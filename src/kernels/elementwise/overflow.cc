#include "src/kernels/elementwise/overflow.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "src/base/status_macros.h"
#include "src/kernels/elementwise/overflow_kernel.h"
#include "src/kernels/launch/frame.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/tensor/row_pitch.h"
#include "src/tensor/view.h"

namespace graphlease::kernels {
namespace {

// Those of the view alone, since the rest of its buffer may not be written yet.
// With other strides, the whole buffer.
OverflowScanParams::Rows RowsOf(const Frame& frame, const View& view) {
  if (IsDense(view)) return {view.offset, view.count(), 1, 0};
  const int64_t width = view.dims.back();
  if (const std::optional<int64_t> pitch = RowPitch(view))
    return {view.offset, width, view.count() / width, *pitch};
  return {0, static_cast<int64_t>(frame.FactsOf(view).bytes / 2), 1, 0};
}

}  // namespace

absl::Status CheckLibraryResult(
    Frame& frame, const View& result,
    const std::array<std::optional<View>, OverflowScanParams::kSources>&
        sources) {
  using Params = OverflowScanParams;
  constexpr int64_t kBlockElements = int64_t{Params::kThreads} * 32;
  constexpr int64_t kBlocksPerMultiprocessor = 4;
  Params params = {.result = RowsOf(frame, result),
                   .flag = frame.OverflowFlag(result)};
  if (params.flag == nullptr) return absl::OkStatus();
  for (int i = 0; i < Params::kSources; ++i) {
    if (const std::optional<View>& source = sources[i])
      params.sources[i] = RowsOf(frame, *source);
  }
  GL_ASSIGN_OR_RETURN(
      const LaunchShape shape,
      BlockShape(
          std::min(DivideRoundingUp(result.count(), kBlockElements),
                   kBlocksPerMultiprocessor * frame.device().multiprocessors),
          Params::kThreads));
  return frame.recorder().Launch(
      "overflow_scan", GetOverflowScanKernel(), shape, frame.Read(result),
      frame.Read(sources[0]), frame.Read(sources[1]), frame.Read(sources[2]),
      frame.Read(sources[3]), params);
}

}  // namespace graphlease::kernels
