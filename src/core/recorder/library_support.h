// What src/ops needs from a Recorder to call cuBLAS and its kin. Not public.

#ifndef GRAPHLEASE_SRC_CORE_RECORDER_LIBRARY_SUPPORT_H_
#define GRAPHLEASE_SRC_CORE_RECORDER_LIBRARY_SUPPORT_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "graphlease/internal/export.h"
#include "graphlease/recorder.h"
#include "src/core/cuda/device_traits.h"
#include "src/core/runtime/library_handle_kind.h"

namespace graphlease::internal {

// A handle that only this recorder uses. It comes in whatever state its last
// user left it.
GRAPHLEASE_EXPORT absl::StatusOr<void*> LibraryHandle(
    Recorder& recorder, const LibraryHandleKind& kind);

// Scratch that consecutive library calls on this recorder's stream share.
GRAPHLEASE_EXPORT absl::StatusOr<void*> LibraryWorkspace(Recorder& recorder,
                                                         size_t bytes);

GRAPHLEASE_EXPORT const DeviceTraits& DeviceOf(const Recorder& recorder);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RECORDER_LIBRARY_SUPPORT_H_
