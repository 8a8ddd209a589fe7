#include "src/core/session/dispatcher.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/nvtx_range.h"
#include "src/core/graph/binding_checks.h"
#include "src/core/runtime/process.h"
#include "src/core/session/validation.h"

namespace graphlease::internal {
namespace {

std::string NameOf(const GraphKey& key) {
  if (key.extents().empty()) return absl::StrCat("key ", key.id());
  return absl::StrCat("key ", key.id(), " [",
                      absl::StrJoin(key.extents(), ", "), "]");
}

absl::Status Outdated(const GraphKey& key) {
  return absl::FailedPreconditionError(absl::StrCat(
      "the graph of ", NameOf(key),
      " copies from or to memory that has been freed since it was recorded. "
      "Run() or Capture() it again"));
}

// Only a body that destroys the stream past the guard causes this.
absl::Status StreamWasDestroyed() {
  return absl::FailedPreconditionError(
      "the stream was destroyed during the call");
}

absl::Status CouldNotRecord(const absl::Status& cause) {
  if (absl::IsAborted(cause) || absl::IsResourceExhausted(cause)) return cause;
  return absl::FailedPreconditionError(absl::StrCat(
      "the body could not be recorded: ", cause.message(),
      ". A recorded body must not allocate or synchronize, and no thread may "
      "synchronize the device meanwhile"));
}

}  // namespace

Dispatcher::Dispatcher(const StreamRecord& record,
                       const SessionOptions& options, ScratchArena& arena,
                       DrainMarker& marker, SessionCounters& counters,
                       FaultTrail* fault_trail)
    : record_(record),
      require_capture_(options.require_capture),
      arena_(arena),
      marker_(marker),
      counters_(counters),
      invoker_(record, options, arena, fault_trail),
      cache_(options) {}

absl::Status Dispatcher::Run(const GraphKey& key, const Call& call) {
  GL_RETURN_IF_ERROR(CollectBindings(call));
  GL_ASSIGN_OR_RETURN(const bool is_guest, CallerIsCapturing());
  if (is_guest) return InvokeAsGuest(call);

  Entry& entry = cache_.FindOrAdd(key);
  Variant* const variant = GraphCache::Match(entry, call, bindings_);
  if (variant == nullptr) return RunUncached(entry, call);

  Executable& executable = *variant->executable;
  const bool rebinds = !executable.Holds(bindings_);
  if (rebinds) {
    GL_RETURN_IF_ERROR(
        executable.CheckBindings(bindings_, record_.device.ordinal));
  }
  if (invoker_.validates()) GL_RETURN_IF_ERROR(Validate(*variant, &call));
  if (executable.is_outdated())
    return RunUncached(entry, call, variant->pinned);
  if (!rebinds) return ReplayVariant(*variant);
  const absl::StatusOr<int64_t> patches = executable.Rebind(bindings_);
  if (!patches.ok()) {
    // Some nodes may be patched and others not.
    const bool pinned = variant->pinned;
    Discard(*variant);
    return RunUncached(entry, call, pinned);
  }
  counters_.patches.Add(*patches);
  return ReplayVariant(*variant);
}

absl::Status Dispatcher::RunEagerly(const Call& call) {
  GL_RETURN_IF_ERROR(CollectBindings(call));
  GL_ASSIGN_OR_RETURN(const bool is_guest, CallerIsCapturing());
  if (is_guest) return InvokeAsGuest(call);
  GL_RETURN_IF_ERROR(CheckBindingDevices());
  return InvokeEagerly(call, EagerReason::kRequested);
}

absl::Status Dispatcher::Capture(const GraphKey& key, const Call& call) {
  GL_RETURN_IF_ERROR(CollectBindings(call));
  GL_RETURN_IF_ERROR(CheckBindingDevices());
  GL_RETURN_IF_ERROR(RefuseInCallersCapture("Capture()"));
  const Attempt attempt = RecordAndCache(cache_.FindOrAdd(key), call, true);
  if (attempt.broken) return CouldNotRecord(attempt.status);
  GL_RETURN_IF_ERROR(attempt.status);
  const cuda::CaptureModeScope relaxed;
  return Covered(attempt.variant->executable->Upload(record_.stream));
}

absl::Status Dispatcher::Replay(const GraphKey& key) {
  GL_RETURN_IF_ERROR(RefuseInCallersCapture("Replay()"));
  GL_ASSIGN_OR_RETURN(Variant* const variant, LatestVariant(key));
  if (invoker_.validates()) GL_RETURN_IF_ERROR(Validate(*variant, nullptr));
  if (variant->executable->is_outdated()) return Outdated(key);
  return ReplayVariant(*variant);
}

absl::Status Dispatcher::Evict(const GraphKey& key) {
  Entry* const entry = cache_.Find(key);
  if (entry == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat(
        NameOf(key), " is unknown: it was never used, or is evicted already"));
  }
  cache_.Evict(*entry);
  PublishCacheCounters();
  return absl::OkStatus();
}

absl::StatusOr<const Executable*> Dispatcher::Latest(const GraphKey& key) {
  GL_ASSIGN_OR_RETURN(const Variant* const variant, LatestVariant(key));
  if (variant->executable->is_outdated()) return Outdated(key);
  return variant->executable.get();
}

absl::StatusOr<Dispatcher::Variant*> Dispatcher::LatestVariant(
    const GraphKey& key) {
  Entry* const entry = cache_.Find(key);
  if (entry == nullptr || entry->variants.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        NameOf(key),
        " has no graph: it was never recorded, or was evicted. Capture() it "
        "first"));
  }
  return &entry->variants.front();
}

absl::Status Dispatcher::CollectBindings(const Call& call) {
  bindings_.clear();
  call.CollectBindings(bindings_);
  return Normalize(bindings_);
}

absl::Status Dispatcher::CheckBindingDevices() const {
  for (const Binding& binding : bindings_) {
    GL_RETURN_IF_ERROR(CheckOnDevice(binding, record_.device.ordinal));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Dispatcher::CallerIsCapturing() const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  GL_RETURN_IF_ERROR(GL_DRIVER(cuStreamIsCapturing, record_.stream, &status));
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

absl::Status Dispatcher::RefuseInCallersCapture(const char* call) const {
  GL_ASSIGN_OR_RETURN(const bool is_guest, CallerIsCapturing());
  if (!is_guest) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      call,
      " cannot be called while the caller captures the stream. Use Run()"));
}

absl::Status Dispatcher::RunUncached(Entry& entry, const Call& call, bool pin) {
  GL_RETURN_IF_ERROR(CheckBindingDevices());
  Retiree::CloseAll();
  const std::optional<EagerReason> unrecorded =
      pin ? std::nullopt : cache_.WhyNotRecord(entry, call.body());
  if (!unrecorded.has_value()) {
    const Attempt attempt = RecordAndCache(entry, call, pin);
    if (attempt.status.ok()) return Launch(*attempt.variant);
    if (!attempt.broken) return attempt.status;
    if (require_capture_ || absl::IsAborted(attempt.status)) {
      return CouldNotRecord(attempt.status);
    }
    cache_.NoteSetback(entry, call.body());
    counters_.NoteFallback(std::string(attempt.status.message()));
  }
  GL_RETURN_IF_ERROR(
      InvokeEagerly(call, unrecorded.value_or(EagerReason::kFallback)));
  cache_.NoteEagerCall(entry, call.body());
  return absl::OkStatus();
}

absl::Status Dispatcher::InvokeEagerly(const Call& call, EagerReason reason) {
  if (record_.destroyed) return StreamWasDestroyed();
  counters_.NoteEagerRun(reason);
  return Covered(invoker_.InvokeEagerly(call, bindings_));
}

absl::Status Dispatcher::InvokeAsGuest(const Call& call) {
  GL_RETURN_IF_ERROR(CheckBindingDevices());
  counters_.NoteEagerRun(EagerReason::kCallerCapturing);
  return invoker_.InvokeAsGuest(call, bindings_);
}

absl::Status Dispatcher::Validate(Variant& variant, const Call* call) {
  bool broken = false;
  const auto record = [&](unsigned char filler) -> absl::StatusOr<Recording> {
    RecordResult result = invoker_.Record(*call, bindings_, filler);
    broken = result.broken;
    GL_RETURN_IF_ERROR(result.status);
    return std::move(result.recording);
  };
  absl::Status status = variant.baseline->CheckBuffers();
  if (status.ok() && call != nullptr)
    status = variant.baseline->CheckBody(record);
  // A recording broken from outside says nothing about the cached graph.
  if (status.ok() || broken) return absl::OkStatus();
  Discard(variant);
  return status;
}

absl::Status Dispatcher::ReplayVariant(Variant& variant) {
  const cuda::NvtxRange range("replay");
  cache_.Touch(variant);
  GL_RETURN_IF_ERROR(Launch(variant));
  ++variant.replays;
  counters_.replays.Add();
  return absl::OkStatus();
}

absl::Status Dispatcher::Launch(Variant& variant) {
  if (record_.destroyed) return StreamWasDestroyed();
  return Covered(variant.executable->Launch(record_.stream));
}

absl::Status Dispatcher::Covered(absl::Status queued) {
  if (record_.destroyed) return StreamWasDestroyed();
  queued.Update(marker_.Advance(record_.stream));
  return queued;
}

Dispatcher::Attempt Dispatcher::RecordAndCache(Entry& entry, const Call& call,
                                               bool pin) {
  RecordResult result = invoker_.Record(call, bindings_);
  if (!result.status.ok())
    return {.status = result.status, .broken = result.broken};
  const cuda::NvtxRange range("instantiate or update");
  const cuda::CaptureModeScope relaxed;
  const absl::StatusOr<Variant*> variant =
      NoThrow([&] { return Cache(entry, call, result.recording, pin); });
  PublishCacheCounters();
  if (!variant.ok()) return {.status = variant.status(), .broken = true};
  return {.variant = *variant, .spent = std::move(result.recording)};
}

absl::StatusOr<Dispatcher::Variant*> Dispatcher::Cache(Entry& entry,
                                                       const Call& call,
                                                       Recording& recording,
                                                       bool pin) {
  GraphCache::Signature signature = {call.body(), call.Save()};
  std::unique_ptr<Baseline> baseline;
  if (invoker_.validates()) {
    GL_ASSIGN_OR_RETURN(baseline, Baseline::Of(recording));
  }
  std::optional<GraphCache::Signature> lost;
  if (Variant* const old = cache_.ChooseForUpdate(entry, call, pin)) {
    const absl::StatusOr<bool> updated = old->executable->Update(recording);
    if (updated.value_or(false)) {
      old->baseline = std::move(baseline);
      cache_.NoteUpdate(*old, std::move(signature), pin);
      counters_.updates.Add();
      return old;
    }
    if (!updated.ok() && !pin) lost = old->signature;
    if (!updated.ok() || pin || old->executable->is_outdated()) {
      cache_.Discard(*old);
    }
  }
  GL_ASSIGN_OR_RETURN(std::unique_ptr<Executable> executable,
                      Executable::Instantiate(std::move(recording), arena_));
  Variant& variant =
      cache_.Add(entry, std::move(signature), std::move(executable), pin);
  variant.baseline = std::move(baseline);
  counters_.captures.Add();
  // Or two graphs that CUDA cannot update into each other would forever take
  // each other's place.
  if (lost.has_value()) cache_.NoteDisplaced(entry, *std::move(lost));
  return &variant;
}

void Dispatcher::Discard(Variant& variant) {
  cache_.Discard(variant);
  PublishCacheCounters();
}

void Dispatcher::PublishCacheCounters() {
  counters_.evictions.Set(cache_.evictions());
  counters_.cached_graphs.Set(static_cast<int64_t>(cache_.graph_count()));
}

}  // namespace graphlease::internal
