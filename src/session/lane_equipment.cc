#include "src/session/lane_equipment.h"

#include <utility>

#include "src/base/status_macros.h"

namespace graphlease::internal {

absl::StatusOr<cudaStream_t> LaneEquipment::stream() {
  if (stream_.get() == nullptr) {
    GL_ASSIGN_OR_RETURN(stream_, cuda::CreateNonBlockingStream(context_));
  }
  return stream_.get();
}

absl::StatusOr<void*> LaneEquipment::LibraryHandle(
    const LibraryHandleKind& kind) {
  for (const PooledHandle::Loan& handle : library_handles_) {
    if (handle->Is(kind)) return handle->get();
  }
  GL_ASSIGN_OR_RETURN(PooledHandle::Loan handle,
                      PooledHandle::Borrow(context_, kind));
  return library_handles_.emplace_back(std::move(handle))->get();
}

}  // namespace graphlease::internal
