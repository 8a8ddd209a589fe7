// What the guard has seen become of the user's streams and events. Thread-safe.

#ifndef GRAPHLEASE_SRC_CORE_RUNTIME_HANDLE_FATE_H_
#define GRAPHLEASE_SRC_CORE_RUNTIME_HANDLE_FATE_H_

#include <atomic>
#include <memory>

namespace graphlease::internal {

// Of one life of a handle, since CUDA reuses their values.
struct HandleFate {
  std::atomic<bool> destroyed = false;
  // The event was given to cudaEventElapsedTime().
  std::atomic<bool> timed = false;
};

std::shared_ptr<const HandleFate> FateOf(const void* handle);

// Neither throws.
void NoteDestroyed(const void* handle);
void NoteTimed(const void* event);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RUNTIME_HANDLE_FATE_H_
