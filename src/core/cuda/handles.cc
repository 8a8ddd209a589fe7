#include "src/core/cuda/handles.h"

#include <thread>

#include "src/base/status_macros.h"

namespace graphlease::cuda {
namespace {

absl::Status Poll(cudaEvent_t event, internal::Deadline deadline) {
  for (;;) {
    const cudaError_t error = cudaEventQuery(event);
    if (error != cudaErrorNotReady) return Check(error, "cudaEventQuery");
    ClearLastError(error);
    if (internal::HasPassed(deadline)) {
      return absl::DeadlineExceededError("its work is still running");
    }
    std::this_thread::sleep_for(internal::kPollInterval);
  }
}

}  // namespace

absl::StatusOr<Event> CreateEvent(const Context& context) {
  const ContextScope scope(context);
  GL_RETURN_IF_ERROR(scope.status());
  cudaEvent_t event = nullptr;
  GL_RETURN_IF_ERROR(
      GL_CUDA(cudaEventCreateWithFlags, &event, cudaEventDisableTiming));
  return Event(context, event);
}

absl::StatusOr<Stream> CreateNonBlockingStream(const Context& context) {
  const ContextScope scope(context);
  GL_RETURN_IF_ERROR(scope.status());
  const CaptureModeScope relaxed;
  cudaStream_t stream = nullptr;
  GL_RETURN_IF_ERROR(
      GL_CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking));
  return Stream(context, stream);
}

absl::Status Wait(const Event& event, internal::Deadline deadline) {
  const TeardownScope scope(event.context());
  if (!scope.usable()) return event.context().CheckAlive();
  return Insist([&] {
    return deadline == internal::kNoDeadline
               ? GL_CUDA(cudaEventSynchronize, event.get())
               : Poll(event.get(), deadline);
  });
}

}  // namespace graphlease::cuda
