#include "src/core/recorder/branch_resources.h"

#include <utility>

#include "src/base/status_macros.h"

namespace graphlease::internal {

absl::StatusOr<cudaStream_t> BranchResources::stream() {
  if (stream_.get() == nullptr) {
    GL_ASSIGN_OR_RETURN(stream_, cuda::CreateNonBlockingStream(context_));
  }
  return stream_.get();
}

absl::StatusOr<cudaEvent_t> BranchResources::event() {
  if (event_.get() == nullptr) {
    GL_ASSIGN_OR_RETURN(event_, cuda::CreateEvent(context_));
  }
  return event_.get();
}

BranchResources& BranchResources::Child(size_t index) {
  while (children_.size() <= index) {
    children_.push_back(std::make_unique<BranchResources>(context_));
  }
  return *children_[index];
}

absl::StatusOr<void*> BranchResources::LibraryHandle(
    const LibraryHandleKind& kind) {
  for (const PooledHandle::Loan& handle : library_handles_) {
    if (handle->Is(kind)) return handle->get();
  }
  GL_ASSIGN_OR_RETURN(PooledHandle::Loan handle,
                      PooledHandle::Borrow(context_, kind));
  return library_handles_.emplace_back(std::move(handle))->get();
}

}  // namespace graphlease::internal
