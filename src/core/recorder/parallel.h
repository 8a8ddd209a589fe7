#ifndef GRAPHLEASE_SRC_CORE_RECORDER_PARALLEL_H_
#define GRAPHLEASE_SRC_CORE_RECORDER_PARALLEL_H_

#include <span>

#include "absl/status/status.h"
#include "graphlease/internal/control_flow.h"
#include "src/core/recorder/recorder_state.h"

namespace graphlease::internal {

// Forks a stream for each branch and joins them all again, also after a
// failure. Events do this alike in and out of a capture.
absl::Status RunInParallel(RecorderState& state,
                           std::span<const Branch> branches);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RECORDER_PARALLEL_H_
