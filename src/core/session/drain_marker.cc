#include "src/core/session/drain_marker.h"

#include "src/core/cuda/context.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"

namespace graphlease::internal {

absl::Status DrainMarker::Advance(cudaStream_t stream) {
  if (cuda::driver().cuEventRecord_fn(event_->get(), stream) == CUDA_SUCCESS) {
    return absl::OkStatus();
  }
  // No later drain would cover this work, so it must end now.
  const cuda::CaptureModeScope relaxed;
  return GL_CUDA(cudaStreamSynchronize, stream);
}

absl::Status DrainMarker::Wait(Deadline deadline) const {
  std::shared_ptr<cuda::Event> event;
  {
    const std::lock_guard lock(mutex_);
    event = event_;
  }
  return event == nullptr ? absl::OkStatus() : cuda::Wait(*event, deadline);
}

void DrainMarker::Close() {
  std::shared_ptr<cuda::Event> event;
  const std::lock_guard lock(mutex_);
  event.swap(event_);
}

}  // namespace graphlease::internal
