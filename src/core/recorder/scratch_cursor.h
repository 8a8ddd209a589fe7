#ifndef GRAPHLEASE_SRC_CORE_RECORDER_SCRATCH_CURSOR_H_
#define GRAPHLEASE_SRC_CORE_RECORDER_SCRATCH_CURSOR_H_

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "src/core/memory/scratch_source.h"
#include "src/core/recorder/scratch_meter.h"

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

  // Goes back to an earlier copy, and keeps the peak.
  void Rewind(ScratchCursor earlier);
  // These go around work that may overlap later work, which must not get the
  // memory that a scope in it gave back. Pass the first's result to the second.
  size_t BeginBranch() { return std::exchange(peak_bytes_, 0); }
  void EndBranch(size_t outer_peak);

  size_t peak_bytes() const { return std::max(peak_bytes_, taken_bytes_); }
  void set_meter(ScratchMeter* meter) { meter_ = meter; }

 private:
  absl::StatusOr<std::byte*> Advance(size_t bytes, size_t workspace_bytes);

  ScratchSource* source_;
  ScratchMeter* meter_ = nullptr;
  size_t taken_bytes_ = 0;
  // Before the latest Rewind().
  size_t peak_bytes_ = 0;
  size_t workspace_bytes_ = 0;
  std::vector<std::pair<const void*, std::span<std::byte>>> workspaces_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RECORDER_SCRATCH_CURSOR_H_
