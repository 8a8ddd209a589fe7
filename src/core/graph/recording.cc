#include "src/core/graph/recording.h"

#include <utility>

#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/errors.h"

namespace graphlease::internal {

std::vector<cudaGraph_t> Segment::graphs() const {
  std::vector<cudaGraph_t> all = {graph.get()};
  all.insert(all.end(), conditional_bodies.begin(), conditional_bodies.end());
  return all;
}

absl::Status Recording::FindCopiedBuffers() {
  for (const Segment& segment : segments) {
    if (segment.is_known()) continue;
    for (cudaGraph_t graph : segment.graphs()) {
      GL_RETURN_IF_ERROR(copied_buffers.AddThoseOf(graph));
    }
  }
  return absl::OkStatus();
}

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
  // A body has destroyed the stream, and its capture with it.
  if (stream_ == record_.stream && record_.destroyed) return;
  cudaGraph_t graph = nullptr;
  const cudaError_t error = cuda::EndCapture(stream_, graph);
  segment().graph = cuda::Graph(record_.context, graph);
  // Also called while an exception unwinds, so nothing may be thrown.
  broken_.Update(NoThrow([&] {
    GL_RETURN_IF_ERROR(cuda::Check(error, "cudaStreamEndCapture"));
    GL_ASSIGN_OR_RETURN(segment().node_count, cuda::CountNodes(graph));
    return absl::OkStatus();
  }));
}

absl::Status RecordingWriter::AddStep(EagerStep step) {
  segment().step = std::move(step);
  EndSegment();
  // Whatever the body does next must land in a capture, even of a broken
  // recording.
  BeginSegment().IgnoreError();
  return broken_;
}

absl::Status RecordingWriter::AddSite(cudaStream_t stream, PatchSite::Use use) {
  const absl::StatusOr<cuda::CaptureFront> front = cuda::FrontOf(stream);
  if (!front.ok()) return NoteBroken(front.status());
  if (front->nodes.size() != 1) {
    return NoteBroken(absl::InternalError(
        "other work reached the stream while it recorded. Set "
        "SessionOptions::record_privately"));
  }
  segment().sites.push_back({front->nodes[0], std::move(use)});
  return absl::OkStatus();
}

}  // namespace graphlease::internal
