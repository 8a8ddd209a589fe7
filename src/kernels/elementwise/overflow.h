// The overflow check for results that no kernel of ours has rounded.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_OVERFLOW_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_OVERFLOW_H_

#include <array>
#include <optional>

#include "absl/status/status.h"
#include "src/kernels/elementwise/overflow_kernel.h"
#include "src/kernels/launch/frame.h"
#include "src/tensor/view.h"

namespace graphlease::kernels {

// Does nothing unless `result` is narrowed. It must then have a RowPitch(), and
// the `sources` that a library computed it from must be fp16.
absl::Status CheckLibraryResult(
    Frame& frame, const View& result,
    const std::array<std::optional<View>, OverflowScanParams::kSources>&
        sources);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_OVERFLOW_H_
