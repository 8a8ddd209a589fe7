// Recorder::If() and While(). In a capture they are conditional nodes. An eager
// call reads the flag on the host instead, so that branches may do lazy set-up.

#ifndef GRAPHLEASE_SRC_CORE_RECORDER_CONDITIONAL_H_
#define GRAPHLEASE_SRC_CORE_RECORDER_CONDITIONAL_H_

#include <cstdint>

#include "absl/status/status.h"
#include "graphlease/internal/control_flow.h"
#include "src/core/recorder/recorder_state.h"

namespace graphlease::internal {

absl::Status RunIf(RecorderState& state, const Binding& flag,
                   const Branch& then, const Branch& otherwise);

absl::Status RunWhile(RecorderState& state, const Binding& flag,
                      int64_t max_rounds, const Branch& body);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RECORDER_CONDITIONAL_H_
