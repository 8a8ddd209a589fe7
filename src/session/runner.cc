#include "src/session/runner.h"

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/cuda/capture.h"
#include "src/cuda/context.h"
#include "src/cuda/errors.h"
#include "src/memory/guest_scratch.h"
#include "src/runtime/process.h"
#include "src/session/binding_checks.h"
#include "src/session/body_run.h"

namespace graphlease::internal {
namespace {

std::string NameOf(const GraphKey& key) {
  if (key.extents().empty()) return absl::StrCat("key ", key.id());
  return absl::StrCat("key ", key.id(), " [",
                      absl::StrJoin(key.extents(), ", "), "]");
}

absl::Status CouldNotRecord(const absl::Status& cause) {
  if (absl::IsAborted(cause) || absl::IsResourceExhausted(cause)) return cause;
  return absl::FailedPreconditionError(absl::StrCat(
      "the body could not be recorded: ", cause.message(),
      ". A recorded body must not allocate or synchronize, and no thread may "
      "synchronize the device meanwhile"));
}

absl::StatusOr<bool> IsEmpty(const Recording& recording) {
  if (recording.segments.size() > 1) return false;
  GL_ASSIGN_OR_RETURN(const size_t nodes,
                      cuda::CountNodes(recording.segments[0].graph.get()));
  return nodes == 0;
}

}  // namespace

Runner::Runner(const StreamRecord& record, const SessionOptions& options,
               ScratchArena& arena, DrainMarker& marker,
               SessionCounters& counters)
    : record_(record),
      record_privately_(options.record_privately ||
                        record.stream == cudaStreamLegacy),
      require_capture_(options.require_capture),
      arena_(arena),
      marker_(marker),
      counters_(counters),
      cache_(options) {
  equipment_.emplace_back(record.context);
}

absl::Status Runner::Run(const GraphKey& key, const Call& call) {
  GL_RETURN_IF_ERROR(CollectBindings(call));
  GL_ASSIGN_OR_RETURN(const bool is_guest, CallerIsCapturing());
  if (is_guest) return InvokeAsGuest(call);

  Entry& entry = cache_.FindOrAdd(key);
  Variant* const variant = GraphCache::Match(entry, call, bindings_);
  if (variant == nullptr) return RunUncached(entry, call);

  GL_RETURN_IF_ERROR(
      variant->executable->CheckBindings(bindings_, record_.device.ordinal));
  const absl::StatusOr<int64_t> patches =
      variant->executable->Rebind(bindings_);
  if (!patches.ok()) {
    // CUDA cannot patch every change, such as a copy to another kind of memory.
    const bool pinned = variant->pinned;
    Discard(*variant);
    return RunUncached(entry, call, pinned);
  }
  counters_.patches.Add(*patches);
  return ReplayVariant(*variant);
}

absl::Status Runner::RunEagerly(const Call& call) {
  GL_RETURN_IF_ERROR(CollectBindings(call));
  GL_ASSIGN_OR_RETURN(const bool is_guest, CallerIsCapturing());
  if (is_guest) return InvokeAsGuest(call);
  GL_RETURN_IF_ERROR(CheckBindingDevices());
  return InvokeEagerly(call);
}

absl::Status Runner::Capture(const GraphKey& key, const Call& call) {
  GL_RETURN_IF_ERROR(CollectBindings(call));
  GL_RETURN_IF_ERROR(CheckBindingDevices());
  GL_RETURN_IF_ERROR(RefuseInCallersCapture("Capture()"));
  const Attempt attempt = RecordAndCache(cache_.FindOrAdd(key), call, true);
  if (attempt.broken) return CouldNotRecord(attempt.status);
  GL_RETURN_IF_ERROR(attempt.status);
  const cuda::CaptureModeScope relaxed;
  return Covered(attempt.variant->executable->Upload(record_.stream));
}

absl::Status Runner::Replay(const GraphKey& key) {
  GL_RETURN_IF_ERROR(RefuseInCallersCapture("Replay()"));
  GL_ASSIGN_OR_RETURN(Variant* const variant, LatestVariant(key));
  return ReplayVariant(*variant);
}

absl::Status Runner::Evict(const GraphKey& key) {
  Entry* const entry = cache_.Find(key);
  if (entry == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat(
        NameOf(key), " is unknown: it was never used, or is evicted already"));
  }
  cache_.Evict(*entry);
  PublishCacheCounters();
  return absl::OkStatus();
}

absl::StatusOr<const Executable*> Runner::Latest(const GraphKey& key) {
  GL_ASSIGN_OR_RETURN(const Variant* const variant, LatestVariant(key));
  return variant->executable.get();
}

absl::StatusOr<Runner::Variant*> Runner::LatestVariant(const GraphKey& key) {
  Entry* const entry = cache_.Find(key);
  if (entry == nullptr || entry->variants.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        NameOf(key),
        " has no graph: it was never recorded, or was evicted. Capture() it "
        "first"));
  }
  return &entry->variants.front();
}

absl::Status Runner::CollectBindings(const Call& call) {
  bindings_.clear();
  call.CollectBindings(bindings_);
  return Normalize(bindings_);
}

absl::Status Runner::CheckBindingDevices() const {
  for (const Binding& binding : bindings_) {
    GL_RETURN_IF_ERROR(CheckOnDevice(binding, record_.device.ordinal));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Runner::CallerIsCapturing() const {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  GL_RETURN_IF_ERROR(GL_CUDA(cudaStreamIsCapturing, record_.stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

absl::Status Runner::RefuseInCallersCapture(const char* call) const {
  GL_ASSIGN_OR_RETURN(const bool is_guest, CallerIsCapturing());
  if (!is_guest) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      call,
      " cannot be called while the caller captures the stream. Use Run()"));
}

absl::Status Runner::RunUncached(Entry& entry, const Call& call, bool pin) {
  GL_RETURN_IF_ERROR(CheckBindingDevices());
  Retiree::CloseAll();
  if (pin || cache_.ShouldRecord(entry, call.body())) {
    const Attempt attempt = RecordAndCache(entry, call, pin);
    if (attempt.status.ok()) return Launch(*attempt.variant);
    if (!attempt.broken) return attempt.status;
    if (require_capture_ || absl::IsAborted(attempt.status)) {
      return CouldNotRecord(attempt.status);
    }
    cache_.NoteSetback(entry, call.body());
    counters_.NoteFallback(std::string(attempt.status.message()));
  }
  GL_RETURN_IF_ERROR(InvokeEagerly(call));
  cache_.NoteEagerCall(entry, call.body());
  return absl::OkStatus();
}

absl::Status Runner::InvokeEagerly(const Call& call) {
  BodyRun run({record_, arena_, equipment_, bindings_});
  counters_.eager_runs.Add();
  return Covered(run.Invoke(call, record_.stream));
}

absl::Status Runner::InvokeAsGuest(const Call& call) {
  GL_RETURN_IF_ERROR(CheckBindingDevices());
  GL_ASSIGN_OR_RETURN(const cuda::CaptureFront front,
                      cuda::FrontOf(record_.stream));
  GuestScratch scratch(arena_, front.graph);
  BodyRun run({record_, scratch, equipment_, bindings_});
  counters_.eager_runs.Add();
  return run.Invoke(call, record_.stream);
}

absl::Status Runner::ReplayVariant(Variant& variant) {
  cache_.Touch(variant);
  GL_RETURN_IF_ERROR(Launch(variant));
  ++variant.replays;
  counters_.replays.Add();
  return absl::OkStatus();
}

absl::Status Runner::Launch(Variant& variant) {
  return Covered(variant.executable->Launch(record_.stream));
}

absl::Status Runner::Covered(absl::Status queued) {
  // Only a body that destroys the stream past the guard gets here with none.
  if (record_.destroyed)
    return absl::FailedPreconditionError(
        "the stream was destroyed during the call");
  queued.Update(marker_.Advance(record_.stream));
  return queued;
}

Runner::Attempt Runner::RecordAndCache(Entry& entry, const Call& call,
                                       bool pin) {
  Recording recording;
  if (Attempt attempt = Record(call, recording); !attempt.status.ok()) {
    return attempt;
  }
  const cuda::CaptureModeScope relaxed;
  const absl::StatusOr<Variant*> variant =
      NoThrow([&] { return Cache(entry, call, std::move(recording), pin); });
  PublishCacheCounters();
  if (!variant.ok()) return {.status = variant.status(), .broken = true};
  return {.variant = *variant};
}

Runner::Attempt Runner::Record(const Call& call, Recording& recording) {
  const absl::StatusOr<cudaStream_t> stream =
      record_privately_ ? equipment_[0].stream() : record_.stream;
  if (!stream.ok()) return {.status = stream.status(), .broken = true};

  // A relaxed thread would allocate or wait now, and never again on replay.
  const cuda::CaptureModeScope strict(cudaStreamCaptureModeThreadLocal);
  RecordingWriter writer(record_.context, *stream);
  BodyRun run({record_, arena_, equipment_, bindings_, &writer});
  absl::Status status = writer.BeginSegment();
  if (status.ok()) status = run.Invoke(call, *stream);
  writer.EndSegment();
  // A launch that CUDA refuses also breaks the capture, and is the real cause.
  if (absl::IsInvalidArgument(run.failure())) return {.status = run.failure()};
  if (!writer.broken().ok()) return {.status = writer.broken(), .broken = true};
  if (!status.ok()) return {.status = status};

  recording = std::move(writer.recording());
  recording.bindings = bindings_;
  const absl::StatusOr<bool> empty = IsEmpty(recording);
  if (!empty.ok()) return {.status = empty.status(), .broken = true};
  if (!*empty) return {};
  return {.status = absl::InvalidArgumentError(
              "the body recorded nothing, so a replay would do nothing. Put "
              "its work on recorder.stream()")};
}

absl::StatusOr<Runner::Variant*> Runner::Cache(Entry& entry, const Call& call,
                                               Recording recording, bool pin) {
  GraphCache::Signature signature = {call.body(), call.Save()};
  if (Variant* const old = cache_.ChooseForUpdate(entry, call, pin)) {
    const absl::StatusOr<bool> updated = old->executable->Update(recording);
    if (updated.value_or(false)) {
      cache_.NoteUpdate(*old, std::move(signature), pin);
      counters_.updates.Add();
      return old;
    }
    if (!updated.ok() || pin) cache_.Discard(*old);
  }
  GL_ASSIGN_OR_RETURN(std::unique_ptr<Executable> executable,
                      Executable::Instantiate(std::move(recording), arena_));
  Variant& variant =
      cache_.Add(entry, std::move(signature), std::move(executable), pin);
  counters_.captures.Add();
  return &variant;
}

void Runner::Discard(Variant& variant) {
  cache_.Discard(variant);
  PublishCacheCounters();
}

void Runner::PublishCacheCounters() {
  counters_.evictions.Set(cache_.evictions());
  counters_.cached_graphs.Set(static_cast<int64_t>(cache_.graph_count()));
}

}  // namespace graphlease::internal
