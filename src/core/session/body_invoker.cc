#include "src/core/session/body_invoker.h"

#include <array>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/capture.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/errors.h"
#include "src/core/cuda/nvtx_range.h"
#include "src/core/memory/guest_scratch.h"
#include "src/core/recorder/body_run.h"
#include "src/core/runtime/guarded_call.h"
#include "src/core/session/call_filter.h"
#include "src/core/session/validation.h"

namespace graphlease::internal {
namespace {

using enum RecordResult::Outcome;

// Fills the stack that a body is about to use, so that the padding of the
// structs that it passes to kernels holds `filler` rather than leftovers.
[[gnu::noinline]] void FillStack(unsigned char filler) {
  std::array<unsigned char, size_t{32} << 10> stack;
  stack.fill(filler);
  // Keeps the compiler from dropping the stores.
  asm volatile("" : : "r"(stack.data()) : "memory");
}

}  // namespace

BodyInvoker::BodyInvoker(const StreamRecord& record,
                         const SessionOptions& options, ScratchArena& arena,
                         FaultTrail* fault_trail)
    : record_(record),
      record_privately_(options.record_privately ||
                        options.record_in_green_context),
      in_green_context_(options.record_in_green_context),
      trusts_(options.trust_bodies),
      arena_(arena),
      fault_trail_(fault_trail),
      streams_(record.context, record.stream),
      resources_(streams_),
      hooks_(record, options.hooks) {}

BodyInvoker::EagerResult BodyInvoker::InvokeEagerly(const Call& call,
                                                    Bindings bindings) {
  const cuda::NvtxRange range("eager run");
  if (absl::Status status = streams_.Prepare(); !status.ok()) return {status};
  const absl::Cleanup advance = AdvanceMemoryEpoch;
  EagerCallFilter filter;
  const CallObserver::Scope observed(trusts_ ? nullptr : &filter);
  BodyRun run({record_, arena_, bindings, fault_trail_});
  return {run.Invoke(call, resources_, record_.stream),
          filter.leaves_an_event()};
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

absl::StatusOr<cudaStream_t> BodyInvoker::StreamToRecordOn() {
  GL_RETURN_IF_ERROR(streams_.Prepare());
  if (in_green_context_) {
    GL_RETURN_IF_ERROR(
        About("no green context to record in", streams_.EnterGreenContext()));
  }
  if (record_privately_) return resources_.stream();
  if (record_.stream != cudaStreamLegacy) return record_.stream;
  // CUDA cannot capture the legacy stream. While it captures a blocking one it
  // refuses work on the legacy stream, so no library's work can escape there.
  return resources_.stream(trusts_ ? cudaStreamNonBlocking : cudaStreamDefault);
}

absl::StatusOr<std::vector<Target>> BodyInvoker::TargetsOf(
    cudaStream_t stream) const {
  std::vector<Target> targets;
  if (in_green_context_) return targets;
  targets.reserve(3);
  targets.push_back(WholeDevice(record_.device.ordinal));
  if (!trusts_) targets.push_back(TargetOf(stream));
  unsigned flags = 0;
  GL_RETURN_IF_ERROR(GL_CUDA(cudaStreamGetFlags, stream, &flags));
  if (flags != cudaStreamNonBlocking)
    targets.push_back(TargetOf(cudaStreamLegacy));
  return targets;
}

RecordResult BodyInvoker::Record(const Call& call, Bindings bindings,
                                 bool may_run, const Recording* earlier,
                                 unsigned char stack_filler) {
  const cuda::NvtxRange range("record");
  const absl::Cleanup finish = [&] {
    streams_.LeaveGreenContext();
    AdvanceMemoryEpoch();
  };
  const absl::StatusOr<cudaStream_t> stream = StreamToRecordOn();
  if (!stream.ok()) return {kBroken, stream.status()};
  absl::StatusOr<std::vector<Target>> targets = TargetsOf(*stream);
  if (!targets.ok()) return {kBroken, targets.status()};
  auto pass = std::make_unique<RecordingPass>(*std::move(targets));
  if (!pass->admitted()) {
    return {kBroken, absl::UnavailableError(
                         "another thread was waiting for the whole device")};
  }
  const absl::StatusOr<HookCaller::Life> life = hooks_.Begin(
      *stream, earlier == nullptr
                   ? nullptr
                   : std::static_pointer_cast<const uint64_t>(earlier->life));
  if (!life.ok()) return {kFailed, life.status()};

  RecordResult result = {kFailed};
  const absl::Status thrown = NoThrow([&] {
    result = RecordOn(*stream, call, bindings, *pass, may_run, stack_filler);
    return absl::OkStatus();
  });
  pass->NoteCaptureEnded();
  absl::Status ended = hooks_.End(*life);
  ended.Update(thrown);
  if (!ended.ok()) return {kFailed, ended};
  result.recording.life = *life;
  result.was_overtaken = pass->was_overtaken();
  if (result.outcome == kRecorded || result.outcome == kOnlyOnce)
    result.pass = std::move(pass);
  return result;
}

RecordResult BodyInvoker::RecordOn(cudaStream_t stream, const Call& call,
                                   Bindings bindings, RecordingPass& pass,
                                   bool may_run, unsigned char stack_filler) {
  // A relaxed thread would allocate or wait now, and never again on replay.
  const cuda::CaptureModeScope strict(cudaStreamCaptureModeThreadLocal);
  RecordingWriter writer(record_, stream, pass);
  BodyRun run({record_, arena_, bindings, fault_trail_, &writer});
  RecordingCallFilter filter(run, writer, pass, call.last_error(), may_run);
  EscapeDetector escapes(writer, record_.stream);
  absl::Status status = writer.BeginSegment();
  if (status.ok()) {
    const CallObserver::Scope observed(trusts_ ? nullptr : &filter);
    if (validates() || !trusts_) FillStack(stack_filler);
    status = run.Invoke(call, resources_, stream);
  }
  if (!writer.is_recording()) {
    writer.OrderLeasedAfterPrivate();
    status.Update(writer.eager_status());
    if (validates()) status.Update(escapes.status());
    return {kRanEagerly, status, filter.TakeReason()};
  }
  writer.EndSegment();

  // The body would not make up for it if it were called again.
  if (absl::IsDataLoss(run.failure())) return {kFailed, run.failure()};
  // A launch that CUDA refuses also breaks the capture, and is the real cause.
  if (absl::IsInvalidArgument(run.failure()) &&
      run.failure() != writer.broken()) {
    return {kBodyFailed, run.failure()};
  }
  if (!writer.broken().ok())
    return {kBroken, writer.broken(), filter.TakeReason()};
  if (validates() && !escapes.status().ok()) return {kFailed, escapes.status()};
  if (!status.ok()) return {kBodyFailed, status};
  return Judge(std::move(writer.recording()), pass);
}

RecordResult BodyInvoker::Judge(Recording recording,
                                const RecordingPass& pass) const {
  Surroundings& surroundings = recording.surroundings;
  absl::Status status = recording.SurveyNodes();
  status.Update(surroundings.Prepare(record_.context));
  if (!status.ok()) return {kBroken, status};
  surroundings.FollowHandles();

  std::optional<std::string> objection;
  if (!trusts_) objection = recording.survey.WhyOnlyOnce();
  if (surroundings.LeavesAnEvent()) objection = kLeavesAnEvent;
  if (!trusts_ && pass.was_overtaken()) {
    objection =
        "another thread put work on the stream while it was recorded. If the "
        "body starts that thread, set SessionOptions::trust_bodies";
  }
  const RecordResult::Outcome outcome = objection.has_value() ? kOnlyOnce
                                        : recording.empty()   ? kEmpty
                                                              : kRecorded;
  return {outcome, {}, std::move(objection).value_or(""), std::move(recording)};
}

}  // namespace graphlease::internal
