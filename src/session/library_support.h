// What src/ops needs from a Recorder to call cuBLAS and its kin. Not public.

#ifndef GRAPHLEASE_SRC_SESSION_LIBRARY_SUPPORT_H_
#define GRAPHLEASE_SRC_SESSION_LIBRARY_SUPPORT_H_

#include <cstddef>
#include <string_view>

#include "absl/status/statusor.h"
#include "graphlease/internal/export.h"
#include "graphlease/recorder.h"

namespace graphlease::internal {

// How to make and destroy one library's handles. Both functions return zero on
// success. They must be the library's own, not wrappers: handles are pooled
// until Shutdown(), which may come after the caller was unloaded.
struct LibraryHandleKind {
  std::string_view name;
  int (*create)(void** handle);
  int (*destroy)(void* handle);
};

// A handle that only this recorder uses. It comes in whatever state its last
// user left it.
GRAPHLEASE_EXPORT absl::StatusOr<void*> LibraryHandle(
    Recorder& recorder, const LibraryHandleKind& kind);

// Scratch that consecutive library calls on this recorder's stream share.
GRAPHLEASE_EXPORT absl::StatusOr<void*> LibraryWorkspace(Recorder& recorder,
                                                         size_t bytes);

struct DeviceTraits {
  int ordinal = 0;
  // 90 for compute capability 9.0.
  int architecture = 0;
  int multiprocessors = 0;
  size_t max_shared_bytes_per_block = 0;
};

GRAPHLEASE_EXPORT const DeviceTraits& DeviceOf(const Recorder& recorder);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_SESSION_LIBRARY_SUPPORT_H_
