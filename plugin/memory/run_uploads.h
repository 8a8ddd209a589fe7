// The small tensors that the run on this thread has copied from the host. A
// plan that depends on such an input need not read it back and wait.

#ifndef GRAPHLEASE_PLUGIN_MEMORY_RUN_UPLOADS_H_
#define GRAPHLEASE_PLUGIN_MEMORY_RUN_UPLOADS_H_

#include <cstddef>
#include <span>

namespace graphlease::plugin {

inline constexpr size_t kMaxNotedUploadBytes = 64;

// Uploads are kept only between these two.
void BeginRunUploads();
void EndRunUploads();

void NoteUpload(const std::byte* to, std::span<const std::byte> from);

// Fills `value` if it was uploaded to `device_bytes`. The caller knows that
// nothing has written there since.
bool RecallUpload(const std::byte* device_bytes, std::span<std::byte> value);

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_MEMORY_RUN_UPLOADS_H_
