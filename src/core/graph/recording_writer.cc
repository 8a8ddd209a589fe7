#include "src/core/graph/recording_writer.h"

#include <utility>

#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"
#include "src/core/graph/launchable.h"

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
  // A body has destroyed the stream, and its capture with it.
  if (stream_ == record_.stream && record_.destroyed) return;
  // CUDA refuses to end a capture with a stream that the body has left forked.
  if (broken_.ok()) {
    broken_.Update(NoThrow([&] {
      GL_RETURN_IF_ERROR(recording_.surroundings.Prepare(record_.context));
      return recording_.surroundings.JoinCapture(stream_);
    }));
  }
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
  cudaGraphNode_t node = front->nodes[0];
  if (context_ == nullptr)
    GL_RETURN_IF_ERROR(
        NoteBroken(GL_DRIVER(cuStreamGetCtx, stream_, &context_)));
  auto* const kernel = std::get_if<BoundKernel>(&use);
  if (kernel != nullptr && context_ != record_.context.handle()) {
    CUDA_KERNEL_NODE_PARAMS recorded = {};
    GL_RETURN_IF_ERROR(
        NoteBroken(GL_DRIVER(cuGraphKernelNodeGetParams, node, &recorded)));
    kernel->launch.SetKernel(recorded.kern);
  }
  segment().sites.push_back({node, node, context_, std::move(use)});
  return absl::OkStatus();
}

absl::Status RecordingWriter::JoinBranches() {
  if (stream_ != record_.stream) {
    GL_ASSIGN_OR_RETURN(link_, cuda::CreateEvent(record_.context));
  }
  GL_RETURN_IF_ERROR(branches_.Prepare(record_.context));
  return branches_.JoinCapture(stream_);
}

void RecordingWriter::FinishEagerly(Bindings bindings) {
  if (!broken_.ok()) return;
  // Whatever can fail without running anything comes first.
  const absl::StatusOr<Launchable> graphs =
      NoThrow([&]() -> absl::StatusOr<Launchable> {
        recording_.bindings.assign(bindings.begin(), bindings.end());
        recording_.segments.reserve(recording_.segments.size() + 1);
        GL_RETURN_IF_ERROR(JoinBranches());
        EndSegment();
        GL_RETURN_IF_ERROR(broken_);
        GL_RETURN_IF_ERROR(recording_.SurveyNodes());
        const cuda::CaptureModeScope relaxed;
        return Instantiate(recording_);
      });
  broken_.Update(graphs.status());
  if (graphs.ok()) {
    // The steps may call the guard.
    is_recording_ = false;
    pass_.NoteCaptureEnded();
    eager_status_ = NoThrow([&] {
      const LaunchResult launch = Launch(*graphs, recording_, record_.stream);
      is_recording_ = launch.refusal == LaunchResult::Refusal::kBeforeAnyWork;
      GL_RETURN_IF_ERROR(launch.status);
      return branches_.Leave(record_.stream);
    });
    if (!is_recording_) {
      pass_.Leave();
      return OrderPrivateAfterLeased();
    }
    broken_.Update(eager_status_);
  }
  if (!capturing_) BeginSegment().IgnoreError();
}

void RecordingWriter::Order(cudaStream_t stream, cudaStream_t waiter) {
  if (stream == waiter || record_.destroyed) return;
  eager_status_.Update(
      NoThrow([&] { return OrderAfter(stream, waiter, link_.get()); }));
}

void RecordingWriter::OrderLeasedAfterPrivate() {
  Order(stream_, record_.stream);
}

void RecordingWriter::OrderPrivateAfterLeased() {
  Order(record_.stream, stream_);
}

}  // namespace graphlease::internal
