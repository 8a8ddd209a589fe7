#include "src/session/recording.h"

#include <utility>

#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/cuda/capture.h"
#include "src/cuda/errors.h"

namespace graphlease::internal {

absl::Status RecordingWriter::NoteBroken(absl::Status status) {
  broken_.Update(status);
  return status;
}

absl::Status RecordingWriter::BeginSegment() {
  recording_.segments.emplace_back();
  // In global mode, any thread's cudaMalloc() would break the capture.
  GL_RETURN_IF_ERROR(NoteBroken(GL_CUDA(cudaStreamBeginCapture, stream_,
                                        cudaStreamCaptureModeThreadLocal)));
  capturing_ = true;
  return absl::OkStatus();
}

void RecordingWriter::EndSegment() {
  if (!std::exchange(capturing_, false)) return;
  cudaGraph_t graph = nullptr;
  const cudaError_t error = cuda::EndCapture(stream_, graph);
  recording_.segments.back().graph = cuda::Graph(context_, graph);
  if (error == cudaSuccess) return;
  // Also called while an exception unwinds, so nothing may be thrown.
  broken_.Update(
      NoThrow([&] { return cuda::ToStatus(error, "cudaStreamEndCapture"); }));
}

absl::Status RecordingWriter::AddSite(cudaStream_t stream, PatchSite::Use use) {
  const absl::StatusOr<cuda::CaptureFront> front = cuda::FrontOf(stream);
  if (!front.ok()) return NoteBroken(front.status());
  if (front->nodes.size() != 1) {
    return NoteBroken(absl::InternalError(
        "other work reached the stream while it recorded. Set "
        "SessionOptions::record_privately"));
  }
  recording_.segments.back().sites.push_back({front->nodes[0], std::move(use)});
  return absl::OkStatus();
}

}  // namespace graphlease::internal
