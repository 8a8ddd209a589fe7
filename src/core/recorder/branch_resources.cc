#include "src/core/recorder/branch_resources.h"

#include <utility>

#include "src/base/status_macros.h"

namespace graphlease::internal {

absl::StatusOr<cudaStream_t> BranchResources::stream(unsigned flags) {
  cuda::Stream& stream = streams_.is_green() ? green_stream_ : stream_;
  if (stream.get() == nullptr) {
    GL_ASSIGN_OR_RETURN(stream, streams_.Create(flags));
  }
  return stream.get();
}

absl::StatusOr<cudaEvent_t> BranchResources::event() {
  if (event_.get() == nullptr) {
    GL_ASSIGN_OR_RETURN(event_, cuda::CreateEvent(streams_.context()));
  }
  return event_.get();
}

BranchResources& BranchResources::Child(size_t index) {
  while (children_.size() <= index) {
    children_.push_back(std::make_unique<BranchResources>(streams_));
  }
  return *children_[index];
}

absl::StatusOr<void*> BranchResources::LibraryHandle(
    const LibraryHandleKind& kind) {
  for (const PooledHandle::Loan& handle : library_handles_) {
    if (handle->Is(kind)) return handle->get();
  }
  GL_ASSIGN_OR_RETURN(PooledHandle::Loan handle,
                      PooledHandle::Borrow(streams_.context(), kind));
  return library_handles_.emplace_back(std::move(handle))->get();
}

}  // namespace graphlease::internal
