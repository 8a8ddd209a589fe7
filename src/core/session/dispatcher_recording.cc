// The calls of Run() that must call their body.

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/deadline.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/errors.h"
#include "src/core/cuda/nvtx_range.h"
#include "src/core/runtime/process.h"
#include "src/core/session/call_filter.h"
#include "src/core/session/dispatcher.h"
#include "src/core/session/host_arguments.h"

namespace graphlease::internal {
namespace {

using enum RecordResult::Outcome;
using Finding = Evidence::Finding;

// A library may set itself up in one recording, and an allocator in the next.
constexpr int kMaxMismatches = 3;
// A body that has differed before may equal its last recording by chance.
constexpr int kConfirmationsAfterAMismatch = 4;
// The GPU's writes look like the body's, but they seldom fall in its call.
constexpr int kMaxHostWrites = 8;
constexpr int kUnreplayedUpdatesToReport = 3;

// Short kernels that write pinned memory would do so during every recording.
void WaitBrieflyFor(cudaStream_t stream) {
  const cuda::CaptureModeScope relaxed;
  const Deadline deadline = DeadlineAfter(std::chrono::milliseconds(2));
  while (!GL_CUDA(cudaStreamQuery, stream).ok() && !HasPassed(deadline))
    std::this_thread::sleep_for(kPollInterval);
}

}  // namespace

absl::Status Dispatcher::CallBody(Entry& entry, const Call& call,
                                  const Match& held) {
  GL_RETURN_IF_ERROR(CheckBindingDevices());
  Retiree::CloseAll();
  invoker_.hooks().ReportEndedGraphs();
  // What went wrong with other arguments does not hold up a graph that exists.
  const bool skips_the_pause =
      held.is_exact && (held.variant->is_outdated
                            ? held.variant->pinned
                            : !std::exchange(held.variant->is_doubted, true));
  if (!skips_the_pause) {
    if (const auto reason = cache_.WhyNotRecord(entry, call.body()))
      return InvokeEagerly(&entry, call, *reason);
  }
  if (!invoker_.trusts()) {
    std::optional<std::string> objection = FindHostArgument(call);
    if (cache_.HistoryOf(entry, call.body()).leaves_an_event)
      objection = objection.value_or(kLeavesAnEvent);
    if (objection.has_value())
      return FallBack(entry, call, absl::FailedPreconditionError(*objection));
  }

  const bool compares = held.variant != nullptr && !held.variant->is_outdated;
  if (compares) {
    if (held.variant->evidence.host_writes() > 0)
      WaitBrieflyFor(record_.stream);
    const absl::Status status = held.variant->evidence.BeforeRecording(
        held.variant->executable->recording(), call, record_.device);
    if (!status.ok()) return FallBack(entry, call, status);
  }
  RecordResult result = invoker_.Record(
      call, bindings_, !require_capture_,
      held.is_exact ? &held.variant->executable->recording() : nullptr);
  if (result.was_overtaken) cache_.NoteOvertaken(entry, call.body());
  if (result.outcome == kRecorded) {
    return compares ? Confirm(call, held, result)
                    : CacheAndLaunch(entry, call, result, held.exact());
  }
  // The graph's body has just done something else.
  if (held.is_exact && result.outcome != kBroken) Distrust(*held.variant);
  return FinishWithoutGraph(entry, call, result);
}

absl::Status Dispatcher::FinishWithoutGraph(Entry& entry, const Call& call,
                                            RecordResult& result) {
  switch (result.outcome) {
    case kEmpty:
      if (!result.recording.surroundings.empty())
        return LaunchOnce(entry, call, result);
      counters_.NoteEagerRun(EagerReason::kNoWork);
      return Covered(absl::OkStatus());
    case kOnlyOnce:
      return LaunchOnce(entry, call, result);
    case kRanEagerly:
      result.status = Covered(std::move(result.status));
      counters_.NoteEagerRun(EagerReason::kFallback);
      NoteSetback(entry, call, std::move(result.reason));
      return result.status;
    case kBodyFailed:
      if (invoker_.trusts() || require_capture_) return result.status;
      return FallBack(entry, call,
                      About("the body failed while recorded", result.status));
    case kBroken:
      return FallBack(entry, call, result.status);
    default:
      return Covered(result.status);
  }
}

absl::Status Dispatcher::Confirm(const Call& call, const Match& held,
                                 RecordResult& result) {
  Variant& variant = *held.variant;
  Entry& entry = *variant.entry;
  int& mismatches = cache_.HistoryOf(entry, call.body()).mismatches;
  const absl::StatusOr<Evidence::Comparison> comparison = NoThrow([&] {
    return variant.evidence.Compare(
        variant.executable->recording(), result.recording,
        mismatches == 0 ? 1 : kConfirmationsAfterAMismatch, held.is_exact);
  });
  if (!comparison.ok())
    return CacheAndLaunch(entry, call, result, held.exact());

  if (comparison->finding == Finding::kOtherAlignment)
    return CacheAndLaunch(entry, call, result, nullptr, Placement::kBeside);
  if (comparison->finding == Finding::kDifferent) {
    if (held.is_exact) mismatches = std::min(mismatches + 1, kMaxMismatches);
    if (!held.is_exact || mismatches < kMaxMismatches)
      return CacheAndLaunch(entry, call, result, held.exact());
    result.reason = absl::StrCat(
        "the body differs from call to call: it has recorded ",
        comparison->difference, ". Pass what changes as a Scalar or a binding");
  } else if (variant.evidence.host_writes() >= kMaxHostWrites) {
    result.reason =
        "the body writes something new at each call to host memory that its "
        "work reads. Pass that as a Scalar";
  } else {
    variant.is_doubted = false;
    if (!held.is_exact) variant.signature.arguments = call.Save();
    if (Rebind(variant)) return ReplayVariant(variant, &call);
    return CacheAndLaunch(entry, call, result, &variant);
  }
  Distrust(variant);
  return LaunchOnce(entry, call, result);
}

void Dispatcher::ConfirmAhead(Variant& variant, const Call& call) {
  // Whatever goes wrong leaves the graph untrusted, for Run() to look into.
  NoThrow([&]() -> absl::Status {
    if (FindHostArgument(call).has_value()) return absl::OkStatus();
    const Recording& held = variant.executable->recording();
    GL_RETURN_IF_ERROR(
        variant.evidence.BeforeRecording(held, call, record_.device));
    const RecordResult again =
        invoker_.Record(call, bindings_, /*may_run=*/false, &held);
    if (again.outcome != kRecorded) return again.status;
    return variant.evidence.Compare(held, again.recording, 1).status();
  }).IgnoreError();
}

absl::Status Dispatcher::CacheAndLaunch(Entry& entry, const Call& call,
                                        RecordResult& result, Variant* old,
                                        Placement placement) {
  const bool pin = old != nullptr && old->pinned;
  if (old == nullptr && placement == Placement::kInPlace)
    old = cache_.ChooseForUpdate(entry, call);
  const absl::StatusOr<Variant*> variant =
      Cache(entry, call, result.recording, old, pin);
  if (variant.ok()) return Launch(**variant, &call);
  result.pass.reset();
  return FallBack(entry, call, variant.status());
}

absl::Status Dispatcher::LaunchOnce(Entry& entry, const Call& call,
                                    RecordResult& result) {
  if (require_capture_ && result.outcome != kEmpty)
    return CouldNotRecord(absl::FailedPreconditionError(result.reason));
  if (record_.destroyed) return Covered(absl::OkStatus());
  const absl::StatusOr<Launchable> graphs = [&] {
    const cuda::CaptureModeScope relaxed;
    return Instantiate(result.recording);
  }();
  LaunchResult launch = {graphs.status(),
                         LaunchResult::Refusal::kBeforeAnyWork};
  if (graphs.ok())
    launch = internal::Launch(*graphs, result.recording, record_.stream);
  result.pass.reset();
  if (launch.refusal == LaunchResult::Refusal::kBeforeAnyWork)
    return FallBack(entry, call, launch.status);
  launch.status = Covered(std::move(launch.status));
  if (result.outcome == kEmpty) {
    counters_.NoteEagerRun(EagerReason::kNoWork);
  } else {
    counters_.NoteEagerRun(EagerReason::kFallback);
    NoteSetback(entry, call, std::move(result.reason));
  }
  return launch.status;
}

absl::Status Dispatcher::FallBack(Entry& entry, const Call& call,
                                  const absl::Status& cause) {
  if (require_capture_ || absl::IsAborted(cause)) return CouldNotRecord(cause);
  std::string reason(cause.message());
  // A body that fails eagerly too says nothing about recording it.
  GL_RETURN_IF_ERROR(InvokeEagerly(&entry, call, EagerReason::kFallback));
  NoteSetback(entry, call, std::move(reason));
  return absl::OkStatus();
}

void Dispatcher::NoteSetback(Entry& entry, const Call& call,
                             std::string reason) {
  cache_.NoteSetback(entry, call.body());
  counters_.NoteFallback(std::move(reason));
}

void Dispatcher::Distrust(Variant& variant) {
  // Replay() may still be asked for a graph that Capture() made.
  if (variant.pinned) {
    variant.evidence.Distrust();
  } else {
    Discard(variant);
  }
}

absl::StatusOr<Dispatcher::Variant*> Dispatcher::Cache(Entry& entry,
                                                       const Call& call,
                                                       Recording& recording,
                                                       Variant* old, bool pin) {
  const cuda::NvtxRange range("instantiate or update");
  const cuda::CaptureModeScope relaxed;
  absl::StatusOr<Variant*> variant = NoThrow([&]() -> absl::StatusOr<Variant*> {
    Evidence evidence;
    // Otherwise the recording that confirms it will do.
    if (invoker_.validates() || (pin && !invoker_.trusts()))
      GL_RETURN_IF_ERROR(evidence.Survey(recording, call, record_.device));
    GL_ASSIGN_OR_RETURN(Variant* const stored,
                        Store(entry, call, recording, old, pin));
    stored->evidence = std::move(evidence);
    return stored;
  });
  PublishCacheCounters();
  return variant;
}

absl::StatusOr<Dispatcher::Variant*> Dispatcher::Store(Entry& entry,
                                                       const Call& call,
                                                       Recording& recording,
                                                       Variant* old, bool pin) {
  GraphCache::Signature signature = {call.body(), call.Save()};
  std::optional<GraphCache::Signature> lost;
  if (old != nullptr) {
    const bool is_same_call = old->signature.Matches(call);
    if (!is_same_call) NoteChangedArgument(*old, call);
    const absl::StatusOr<bool> updated = old->executable->Update(recording);
    if (updated.value_or(false)) {
      old->evidence = {};
      cache_.NoteUpdate(*old, std::move(signature), pin);
      counters_.updates.Add();
      return old;
    }
    if (!updated.ok() && !is_same_call) lost = old->signature;
    if (!updated.ok() || is_same_call || old->executable->is_outdated())
      cache_.Discard(*old);
  }
  GL_ASSIGN_OR_RETURN(std::unique_ptr<Executable> executable,
                      Executable::Instantiate(std::move(recording), arena_));
  Variant& variant =
      cache_.Add(entry, std::move(signature), std::move(executable), pin);
  counters_.captures.Add();
  // Or two graphs that CUDA cannot update into each other would forever take
  // each other's place.
  if (lost.has_value()) cache_.NoteDisplaced(entry, *std::move(lost));
  return &variant;
}

void Dispatcher::NoteChangedArgument(const Variant& old, const Call& call) {
  int& streak = cache_.HistoryOf(*old.entry, call.body()).unreplayed_updates;
  if (old.was_replayed) {
    streak = 0;
    return;
  }
  counters_.unreplayed_updates.Add();
  if (streak == kUnreplayedUpdatesToReport ||
      ++streak < kUnreplayedUpdatesToReport) {
    return;
  }
  const int index = call.FirstChange(old.signature.arguments);
  counters_.NoteFallback(absl::StrCat(
      index == Call::kNoChange ? "a capture of the Frozen body"
                               : absl::StrCat("argument ", index),
      " changes at every call, so each is recorded, which can be slower than "
      "running it eagerly. Pass it as a Scalar or a binding, and it replays"));
}

}  // namespace graphlease::internal
