#include "src/core/recorder/body_run.h"

#include <utility>

#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"
#include "src/core/graph/error_scope.h"
#include "src/core/recorder/recorder_state.h"

namespace graphlease::internal {

absl::Status BodyRun::Invoke(const Call& call, BranchResources& resources,
                             cudaStream_t stream) {
  return NoThrow([&] {
    const ErrorScope scope(call.last_error());
    absl::Status status =
        RecorderState(*this, resources, stream).InvokeBody(call);
    status.Update(failure_);
    if (const cudaError_t error = scope.TakeNewError(); error != cudaSuccess) {
      const absl::Status left =
          cuda::ToStatus(error, "a CUDA call in the body");
      status.Update(cuda::IsCaptureError(error) ? NoteBroken(left) : left);
    }
    GL_RETURN_IF_ERROR(status);
    GL_RETURN_IF_ERROR(bindings_.CopyBack(stream));
    if (writer() != nullptr) {
      Recording& recording = writer()->recording();
      recording.bindings.assign(setting_.bindings.begin(),
                                setting_.bindings.end());
      recording.binding_uses = bindings_.uses();
      recording.scratch_bytes = scratch_.peak_bytes();
    }
    return absl::OkStatus();
  });
}

absl::Status BodyRun::NoteFailure(absl::Status status) {
  failure_.Update(status);
  return status;
}

absl::Status BodyRun::NoteBroken(absl::Status status) {
  if (writer() != nullptr) writer()->NoteBroken(status).IgnoreError();
  return NoteFailure(std::move(status));
}

}  // namespace graphlease::internal
