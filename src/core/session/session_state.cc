#include "src/core/session/session_state.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "src/core/cuda/handles.h"
#include "src/core/cuda/process_phase.h"
#include "src/core/runtime/process.h"
#include "src/core/session/validation.h"

namespace graphlease::internal {
namespace {

absl::Status CheckOptions(const SessionOptions& options, const Lease& lease) {
  if (options.eager_calls < 0) {
    return absl::InvalidArgumentError("eager_calls must not be negative");
  }
  if (options.max_variants_per_key == 0) {
    return absl::InvalidArgumentError(
        "max_variants_per_key must be at least 1");
  }
  if (options.arena == nullptr) return absl::OkStatus();
  const auto& arena = ScratchArena::Of(*options.arena);
  if (arena == nullptr) {
    return absl::FailedPreconditionError(
        "the Arena is empty: it was moved from or never made");
  }
  if (arena->lease().get() != &lease) {
    return absl::InvalidArgumentError(absl::StrCat(
        arena->name(), " belongs to ", arena->lease()->name(), ", not to ",
        lease.name(), ". Only sessions on one lease can share an arena"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<SessionState>> SessionState::Open(
    const LeaseToken& token, const SessionOptions& options,
    std::source_location where) {
  GL_ASSIGN_OR_RETURN(const std::shared_ptr<Lease> lease, Lease::Of(token));
  GL_RETURN_IF_ERROR(CheckOptions(options, *lease));
  GL_ASSIGN_OR_RETURN(cuda::Event event,
                      cuda::CreateEvent(lease->record()->context));
  auto session = std::make_shared<SessionState>(
      lease, Describe("session", options.name, where), std::move(event));

  GL_ASSIGN_OR_RETURN(const bool validate, WantsValidation(options));
  if (validate) session->watch_ = StartWatchOrWarn();

  const StreamLock lock(*lease->record(), session.get());
  absl::Status status = NoThrow([&] {
    GL_RETURN_IF_ERROR(lease->Add(session));
    return session->Equip(options, validate);
  });
  if (status.ok()) return session;
  session->Close();
  return status;
}

SessionState::SessionState(std::shared_ptr<Lease> lease, std::string name,
                           cuda::Event event)
    : Holder(Rank::kGraphs, std::move(name)),
      lease_(std::move(lease)),
      marker_(std::move(event)),
      fault_trail_(lease_->record()->context) {}

absl::Status SessionState::Equip(const SessionOptions& options, bool validate) {
  if (options.arena != nullptr) {
    arena_ = ScratchArena::Of(*options.arena);
    arena_->AddUser();
  } else {
    GL_ASSIGN_OR_RETURN(
        arena_,
        ScratchArena::Open(lease_, absl::StrCat("the arena of ", name()),
                           options.scratch_limit_bytes));
  }
  dispatcher_.emplace(*lease_->record(), options, *arena_, marker_, counters_,
                      validate ? &fault_trail_ : nullptr);
  return absl::OkStatus();
}

absl::Status SessionState::WhyNotOpen() const {
  if (!closing_) return lease_->CheckOpen();
  return absl::FailedPreconditionError(
      absl::StrCat("it was ", how_closed_, ". Create a new session"));
}

absl::Status SessionState::Synchronize() {
  GL_RETURN_IF_ERROR(StreamLock::CheckAvailable());
  return closed_ ? WhyNotOpen() : Drain(kNoDeadline);
}

absl::Status SessionState::Drain(Deadline deadline) {
  absl::Status status = fault_trail_.Explain(marker_.Wait(deadline));
  lease_->NoteWaitResult(status);
  return status;
}

absl::Status SessionState::DrainAndClose(std::string how) {
  // The exit handler has drained all that there was.
  if (closed_ || cuda::process_phase == cuda::ProcessPhase::kExited) {
    return absl::OkStatus();
  }
  GL_RETURN_IF_ERROR(StreamLock::CheckAvailable());
  {
    const StreamLock lock(*lease_->record(), this);
    if (!closing_ && !closed_) {
      how_closed_ = std::move(how);
      closing_ = true;
    }
  }
  // Other sessions keep running on the stream during the wait.
  absl::Status drained = Drain(kNoDeadline);
  if (IsDrained(drained)) {
    const StreamLock lock(*lease_->record(), this);
    Close();
  }
  Retiree::CloseAll();
  return drained;
}

void SessionState::Close() {
  if (closed_) return;
  dispatcher_.reset();
  counters_.cached_graphs.Set(0);
  marker_.Close();
  fault_trail_.Close();
  watch_.reset();
  if (arena_ != nullptr) arena_->RemoveUser();
  lease_->Remove(*this);
  closed_ = true;
}

absl::Status SessionState::Explain(const absl::Status& status) const {
  return About(name(), fault_trail_.Explain(status));
}

SessionStats SessionState::stats() const {
  SessionStats stats = counters_.Read();
  stats.scratch_bytes = closed_ ? 0 : arena_->stats().mapped_bytes;
  return stats;
}

}  // namespace graphlease::internal
