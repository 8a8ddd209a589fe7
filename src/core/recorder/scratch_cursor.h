#ifndef GRAPHLEASE_SRC_CORE_RECORDER_SCRATCH_CURSOR_H_
#define GRAPHLEASE_SRC_CORE_RECORDER_SCRATCH_CURSOR_H_

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "src/core/memory/scratch_source.h"

namespace graphlease::internal {

// Hands out one call's scratch from front to back. Assign an earlier copy to
// hand out the same memory again.
class ScratchCursor {
 public:
  // What cuBLAS and cuDNN ask of a workspace.
  static constexpr size_t kAlignment = 256;

  explicit ScratchCursor(ScratchSource& source) : source_(&source) {}

  absl::StatusOr<std::byte*> Take(size_t count, size_t element_bytes);
  // The same memory for each request of `branch`, as long as it is large
  // enough.
  absl::StatusOr<std::byte*> Workspace(const void* branch, size_t bytes);

  size_t taken_bytes() const { return taken_bytes_; }

 private:
  ScratchSource* source_;
  size_t taken_bytes_ = 0;
  std::vector<std::pair<const void*, std::span<std::byte>>> workspaces_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RECORDER_SCRATCH_CURSOR_H_
