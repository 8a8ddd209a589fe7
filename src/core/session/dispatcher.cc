#include "src/core/session/dispatcher.h"

#include <algorithm>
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
#include "src/core/session/validation.h"

namespace graphlease::internal {
namespace {

std::string NameOf(const GraphKey& key) {
  if (key.extents().empty()) return absl::StrCat("key ", key.id());
  return absl::StrCat("key ", key.id(), " [",
                      absl::StrJoin(key.extents(), ", "), "]");
}

absl::Status Outdated(const GraphKey& key, const GraphCache::Variant& variant) {
  if (!variant.patch_error.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the graph of ", NameOf(key), " could not be patched (",
        variant.patch_error.message(), "). Run() or Capture() it again"));
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the graph of ", NameOf(key),
                   " uses memory, a stream or an event that has been freed "
                   "since it was recorded. "
                   "Run() or Capture() it again"));
}

// Only a body that destroys the stream past the guard causes this.
absl::Status StreamWasDestroyed() {
  return absl::FailedPreconditionError(
      "the stream was destroyed during the call");
}

bool IsOutdated(GraphCache::Variant& variant) {
  Footprint* const footprint = variant.evidence.footprint();
  variant.is_outdated = variant.is_outdated ||
                        variant.executable->is_outdated() ||
                        (footprint != nullptr && footprint->HasMovedOn());
  return variant.is_outdated;
}

}  // namespace

absl::Status Dispatcher::CouldNotRecord(const absl::Status& cause) {
  if (absl::IsAborted(cause) || absl::IsResourceExhausted(cause)) return cause;
  return absl::FailedPreconditionError(
      absl::StrCat("the body could not be recorded: ", cause.message()));
}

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
  Match match = GraphCache::Select(entry, call, bindings_);
  if (match.variant == nullptr) return CallBody(entry, call, match);
  match.is_exact |= invoker_.trusts();

  Variant& variant = *match.variant;
  const bool rebinds = !variant.executable->Holds(bindings_);
  if (rebinds) {
    GL_RETURN_IF_ERROR(
        variant.executable->CheckBindings(bindings_, record_.device.ordinal));
  }
  const bool is_outdated = IsOutdated(variant);
  if (invoker_.validates() && match.is_exact && !is_outdated)
    GL_RETURN_IF_ERROR(Validate(variant, &call));
  if (is_outdated || !match.is_exact ||
      !(invoker_.trusts() || variant.evidence.AllowsReplay())) {
    return CallBody(entry, call, match);
  }
  if (rebinds && !Rebind(variant)) return CallBody(entry, call, match);
  return ReplayVariant(variant, &call);
}

absl::Status Dispatcher::RunEagerly(const Call& call) {
  GL_RETURN_IF_ERROR(CollectBindings(call));
  GL_ASSIGN_OR_RETURN(const bool is_guest, CallerIsCapturing());
  if (is_guest) return InvokeAsGuest(call);
  GL_RETURN_IF_ERROR(CheckBindingDevices());
  return InvokeEagerly(nullptr, call, EagerReason::kRequested);
}

absl::Status Dispatcher::Capture(const GraphKey& key, const Call& call) {
  GL_RETURN_IF_ERROR(CollectBindings(call));
  GL_RETURN_IF_ERROR(CheckBindingDevices());
  GL_RETURN_IF_ERROR(RefuseInCallersCapture("Capture()"));
  invoker_.hooks().ReportEndedGraphs();
  Entry& entry = cache_.FindOrAdd(key);
  RecordResult result =
      invoker_.Record(call, bindings_, /*may_run=*/false, nullptr);
  switch (result.outcome) {
    case RecordResult::Outcome::kRecorded:
      break;
    case RecordResult::Outcome::kEmpty:
      return absl::InvalidArgumentError(
          "the body recorded nothing, so a replay would do nothing. Put its "
          "work on recorder.stream()");
    case RecordResult::Outcome::kOnlyOnce:
      return CouldNotRecord(absl::FailedPreconditionError(result.reason));
    case RecordResult::Outcome::kBroken:
      return CouldNotRecord(result.status);
    default:
      return result.status;
  }
  const auto same = std::ranges::find_if(entry.variants, [&](const Variant& v) {
    return v.signature.Matches(call);
  });
  const absl::StatusOr<Variant*> variant =
      Cache(entry, call, result.recording,
            same == entry.variants.end() ? nullptr : &*same, /*pin=*/true);
  if (!variant.ok()) return CouldNotRecord(variant.status());
  result.pass.reset();
  if (!invoker_.trusts() && !record_.destroyed) ConfirmAhead(**variant, call);
  if (record_.destroyed) return StreamWasDestroyed();
  const cuda::CaptureModeScope relaxed;
  return Covered((*variant)->executable->Upload(record_.stream));
}

absl::Status Dispatcher::Replay(const GraphKey& key) {
  GL_RETURN_IF_ERROR(RefuseInCallersCapture("Replay()"));
  GL_ASSIGN_OR_RETURN(Variant* const variant, LatestVariant(key));
  if (invoker_.validates()) GL_RETURN_IF_ERROR(Validate(*variant, nullptr));
  if (IsOutdated(*variant)) return Outdated(key, *variant);
  return ReplayVariant(*variant, nullptr);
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
  GL_ASSIGN_OR_RETURN(Variant* const variant, LatestVariant(key));
  if (IsOutdated(*variant)) return Outdated(key, *variant);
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

absl::Status Dispatcher::InvokeEagerly(Entry* entry, const Call& call,
                                       EagerReason reason) {
  if (record_.destroyed) return StreamWasDestroyed();
  GraphCache::History* const history =
      entry == nullptr ? nullptr : &cache_.HistoryOf(*entry, call.body());
  counters_.NoteEagerRun(reason);
  BodyInvoker::EagerResult result = invoker_.InvokeEagerly(call, bindings_);
  GL_RETURN_IF_ERROR(Covered(std::move(result.status)));
  if (history != nullptr) {
    ++history->eager_calls;
    history->leaves_an_event = result.leaves_an_event;
  }
  return absl::OkStatus();
}

absl::Status Dispatcher::InvokeAsGuest(const Call& call) {
  GL_RETURN_IF_ERROR(CheckBindingDevices());
  counters_.NoteEagerRun(EagerReason::kCallerCapturing);
  return invoker_.InvokeAsGuest(call, bindings_);
}

absl::Status Dispatcher::Validate(Variant& variant, const Call* call) {
  const auto record =
      [&](unsigned char filler) -> absl::StatusOr<std::optional<Recording>> {
    RecordResult result =
        invoker_.Record(*call, bindings_, /*may_run=*/false,
                        &variant.executable->recording(), filler);
    if (result.outcome == RecordResult::Outcome::kBroken &&
        result.reason.empty())
      return std::nullopt;
    if (!result.reason.empty()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "validation: a replay would be stale, because now ", result.reason));
    }
    GL_RETURN_IF_ERROR(result.status);
    return std::move(result.recording);
  };
  Footprint& footprint = *variant.evidence.footprint();
  absl::Status status = footprint.CheckBuffers(call != nullptr);
  // Any other graph is about to be compared, and replaced if need be.
  if (status.ok() && call != nullptr &&
      (invoker_.trusts() || variant.pinned ||
       variant.evidence.AllowsReplay())) {
    status = CheckReplay(variant.executable->recording(), footprint,
                         record_.stream, record);
  }
  if (!status.ok()) Discard(variant);
  return status;
}

bool Dispatcher::Rebind(Variant& variant) {
  const absl::StatusOr<int64_t> patches = variant.executable->Rebind(bindings_);
  // Some nodes may be patched and others not. An update sets them all.
  variant.is_outdated = !patches.ok();
  if (patches.ok()) {
    counters_.patches.Add(*patches);
  } else {
    variant.patch_error = patches.status();
  }
  return patches.ok();
}

absl::Status Dispatcher::ReplayVariant(Variant& variant, const Call* call) {
  const cuda::NvtxRange range("replay");
  cache_.Touch(variant);
  return Launch(variant, call, /*is_replay=*/true);
}

absl::Status Dispatcher::Launch(Variant& variant, const Call* call,
                                bool is_replay) {
  if (record_.destroyed) return StreamWasDestroyed();
  LaunchResult launch = variant.executable->Launch(record_.stream);
  launch.status = Covered(std::move(launch.status));
  if (launch.status.ok() && is_replay) {
    ++variant.replays;
    variant.was_replayed = true;
    counters_.replays.Add();
  }
  // Replay() has no body to make another graph from, and may be tried again.
  if (launch.refusal == LaunchResult::Refusal::kNone || call == nullptr)
    return launch.status;
  Entry& entry = *variant.entry;
  Discard(variant);
  if (require_capture_ || absl::IsAborted(launch.status) ||
      launch.refusal == LaunchResult::Refusal::kAfterSomeWork) {
    return launch.status;
  }
  return FallBack(entry, *call, launch.status);
}

absl::Status Dispatcher::Covered(absl::Status queued) {
  if (record_.destroyed) return StreamWasDestroyed();
  queued.Update(marker_.Advance(record_.stream));
  return queued;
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
