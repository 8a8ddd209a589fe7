#include "src/core/recorder/scratch_cursor.h"

#include <limits>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"

namespace graphlease::internal {

absl::StatusOr<std::byte*> ScratchCursor::Take(size_t count,
                                               size_t element_bytes) {
  constexpr size_t kMaxBytes = std::numeric_limits<std::ptrdiff_t>::max();
  if (count > kMaxBytes / element_bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the size of ", count, " elements of ", element_bytes,
                     " bytes overflows. Is the count negative?"));
  }
  return Advance(count * element_bytes, workspace_bytes_);
}

absl::StatusOr<std::byte*> ScratchCursor::Advance(size_t bytes,
                                                  size_t workspace_bytes) {
  const size_t offset =
      (taken_bytes_ + kAlignment - 1) / kAlignment * kAlignment;
  if (meter_ != nullptr)
    GL_RETURN_IF_ERROR(meter_->Admit(offset + bytes, workspace_bytes));
  absl::StatusOr<std::byte*> memory = source_->Provide(offset, bytes);
  if (memory.ok()) {
    taken_bytes_ = offset + bytes;
    workspace_bytes_ = workspace_bytes;
  } else if (meter_ != nullptr) {
    meter_->NoteShortage();
  }
  return memory;
}

absl::StatusOr<std::byte*> ScratchCursor::Workspace(const void* branch,
                                                    size_t bytes) {
  for (const auto& [owner, memory] : workspaces_) {
    if (owner == branch && memory.size() >= bytes) return memory.data();
  }
  GL_ASSIGN_OR_RETURN(std::byte* const memory,
                      Advance(bytes, workspace_bytes_ + bytes));
  workspaces_.emplace_back(branch, std::span(memory, bytes));
  return memory;
}

void ScratchCursor::Rewind(ScratchCursor earlier) {
  earlier.peak_bytes_ = peak_bytes();
  *this = std::move(earlier);
}

void ScratchCursor::EndBranch(size_t outer_peak) {
  taken_bytes_ = peak_bytes();
  peak_bytes_ = outer_peak;
}

}  // namespace graphlease::internal
