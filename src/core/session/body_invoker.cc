#include "src/core/session/body_invoker.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/nvtx_range.h"
#include "src/core/memory/guest_scratch.h"
#include "src/core/recorder/body_run.h"
#include "src/core/runtime/recording_gate.h"

namespace graphlease::internal {

BodyInvoker::BodyInvoker(const StreamRecord& record,
                         const SessionOptions& options, ScratchArena& arena,
                         FaultTrail* fault_trail)
    : record_(record),
      record_privately_(options.record_privately ||
                        options.record_in_green_context ||
                        record.stream == cudaStreamLegacy),
      in_green_context_(options.record_in_green_context),
      arena_(arena),
      fault_trail_(fault_trail),
      streams_(record.context, record.stream),
      resources_(streams_) {}

absl::Status BodyInvoker::InvokeEagerly(const Call& call, Bindings bindings) {
  const cuda::NvtxRange range("eager run");
  GL_RETURN_IF_ERROR(streams_.Prepare());
  BodyRun run({record_, arena_, bindings, fault_trail_});
  return run.Invoke(call, resources_, record_.stream);
}

absl::Status BodyInvoker::InvokeAsGuest(const Call& call, Bindings bindings) {
  const cuda::NvtxRange range("record into the caller's graph");
  GL_ASSIGN_OR_RETURN(const cuda::CaptureFront front,
                      cuda::FrontOf(record_.stream));
  GuestScratch scratch(arena_, front.graph);
  BodyRun run({.record = record_,
               .scratch = scratch,
               .bindings = bindings,
               .is_guest = true});
  return run.Invoke(call, resources_, record_.stream);
}

RecordResult BodyInvoker::Record(const Call& call, Bindings bindings,
                                 unsigned char stack_filler) {
  const cuda::NvtxRange range("record");
  if (absl::Status status = streams_.Prepare(); !status.ok())
    return {.status = status, .broken = true};
  const absl::Cleanup leave = [&] { streams_.LeaveGreenContext(); };
  if (in_green_context_) {
    const absl::Status green = streams_.EnterGreenContext();
    if (!green.ok())
      return {.status = About("no green context to record in", green),
              .broken = true};
  }
  const RecordingPass pass({in_green_context_
                                ? Target::kNone
                                : WholeDevice(record_.device.ordinal)});
  if (!pass.admitted()) {
    return {.status = absl::UnavailableError(
                "another thread was waiting for the whole device"),
            .broken = true};
  }
  const absl::StatusOr<cudaStream_t> stream =
      record_privately_ ? resources_.stream() : record_.stream;
  if (!stream.ok()) return {.status = stream.status(), .broken = true};

  // A relaxed thread would allocate or wait now, and never again on replay.
  const cuda::CaptureModeScope strict(cudaStreamCaptureModeThreadLocal);
  RecordingWriter writer(record_, *stream);
  BodyRun run({record_, arena_, bindings, fault_trail_, &writer});
  EscapeDetector escapes;
  absl::Status status = writer.BeginSegment();
  if (status.ok()) {
    if (validates()) FillStack(stack_filler);
    status = run.Invoke(call, resources_, *stream);
  }
  writer.EndSegment();
  if (validates() && !escapes.status().ok())
    return {.status = escapes.status()};
  // A launch that CUDA refuses also breaks the capture, and is the real cause.
  if (absl::IsInvalidArgument(run.failure()) &&
      run.failure() != writer.broken())
    return {.status = run.failure()};
  if (!writer.broken().ok()) return {.status = writer.broken(), .broken = true};
  if (!status.ok()) return {.status = status};
  if (writer.recording().empty()) {
    return {.status = absl::InvalidArgumentError(
                "the body recorded nothing, so a replay would do nothing. Put "
                "its work on recorder.stream()")};
  }
  status = writer.recording().FindCopiedBuffers();
  if (!status.ok()) return {.status = status, .broken = true};
  return {.recording = std::move(writer.recording())};
}

}  // namespace graphlease::internal
