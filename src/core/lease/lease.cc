#include "src/core/lease/lease.h"

#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/process_phase.h"
#include "src/core/runtime/process.h"

namespace graphlease::internal {

Lease::Lease(std::shared_ptr<StreamRecord> record, LeaseOptions options,
             std::source_location made_at)
    : Holder(Rank::kLease, Describe("lease", options.name, made_at)),
      record_(std::move(record)),
      policy_(options.release_policy),
      on_drained_(std::move(options.on_drained)) {}

absl::StatusOr<std::shared_ptr<Lease>> Lease::Of(const LeaseToken& token) {
  GL_RETURN_IF_ERROR(StreamLock::CheckAvailable());
  if (token.lease_ == nullptr) {
    return absl::FailedPreconditionError(
        "the LeaseToken is empty. Take one from StreamLease::token()");
  }
  GL_RETURN_IF_ERROR(token.lease_->CheckOpen());
  GL_RETURN_IF_ERROR(token.lease_->record_->context.CheckAlive());
  return token.lease_;
}

LeaseToken Lease::token() {
  LeaseToken token;
  token.lease_ = shared_from_this();
  return token;
}

absl::Status Lease::WhyNotOpen() const {
  GL_RETURN_IF_ERROR(CheckProcess());
  const std::lock_guard lock(mutex_);
  if (state_ != State::kOpen) return refusal_;
  return absl::FailedPreconditionError(
      absl::StrCat("the stream of ", name(),
                   " was destroyed. Release a lease before its stream ends"));
}

void Lease::NoteWaitResult(const absl::Status& status) {
  if (!absl::IsAborted(status)) return;
  const std::lock_guard lock(mutex_);
  if (state_ != State::kOpen) return;
  refusal_ = status;
  state_ = State::kFaulted;
}

absl::Status Lease::Add(std::shared_ptr<Holder> holder) {
  const std::lock_guard lock(mutex_);
  if (state_ != State::kOpen) return refusal_;
  holders_.push_back(std::move(holder));
  return absl::OkStatus();
}

void Lease::Remove(const Holder& holder) {
  const std::lock_guard lock(mutex_);
  internal::Remove(holders_, holder);
}

Holders Lease::holders() const {
  const std::lock_guard lock(mutex_);
  return holders_;
}

absl::Status Lease::StillInACall() const {
  std::string who = "another lease's session on the stream";
  for (const auto& holder : holders()) {
    if (holder.get() == record_->caller) who = holder->name();
  }
  return absl::DeadlineExceededError(absl::StrCat(who, " is still in a call"));
}

absl::Status Lease::Drain(Deadline deadline) {
  // The lock is already held when a body calls exit().
  if (!StreamLock::HeldByThisThread()) {
    const StreamLock lock(*record_, this, deadline);
    if (!lock.held()) return StillInACall();
  }
  return DrainHolders(deadline);
}

absl::Status Lease::DrainHolders(Deadline deadline) {
  absl::Status drained = record_->context.CheckAlive();
  absl::Status undrained;
  for (const auto& holder : holders()) {
    const absl::Status status = About(holder->name(), holder->Drain(deadline));
    if (IsDrained(status)) {
      drained.Update(status);
    } else if (undrained.ok()) {
      undrained = status;
    } else {
      undrained = {undrained.code(),
                   absl::StrCat(undrained.message(), "; ", status.message())};
    }
  }
  return undrained.ok() ? drained : undrained;
}

absl::Status Lease::StopTakingWork(Releaser releaser, std::string how) {
  const std::lock_guard lock(mutex_);
  if (state_ >= State::kReleasing) return absl::OkStatus();
  if (!holders_.empty() && policy_ != ReleasePolicy::kClose &&
      releaser != Releaser::kViolation) {
    std::string objection = "it is still held by:";
    for (const auto& holder : holders_) {
      absl::StrAppend(&objection, "\n  ", holder->name());
    }
    absl::StrAppend(&objection, "\nEnd these before the lease");
    if (policy_ == ReleasePolicy::kRefuse && releaser == Releaser::kCaller) {
      return absl::FailedPreconditionError(objection);
    }
    Warn(absl::StrCat(name(), " was ", how, ", but ", objection));
    if (policy_ == ReleasePolicy::kAbort) std::abort();
  }
  refusal_ = absl::FailedPreconditionError(absl::StrCat(
      name(), " was ", how, ". Open a new session on a live lease"));
  state_ = State::kReleasing;
  return absl::OkStatus();
}

absl::Status Lease::CloseAll(Deadline deadline) {
  std::function<void()> on_drained;
  {
    // Declared first, so that it is destroyed outside the lock.
    cuda::Stream owned;
    const StreamLock lock(*record_, this, deadline);
    if (!lock.held()) return StillInACall();
    if (state_ == State::kReleased) return absl::OkStatus();
    CloseByRank(holders());
    std::erase(record_->leases, this);
    Unregister(*this);
    state_ = State::kReleased;
    if (record_->leases.empty() && record_->owned.get() != nullptr) {
      owned = std::move(record_->owned);
      if (record_->destroyed.exchange(true)) owned.release();
    }
    on_drained.swap(on_drained_);
  }
  Retiree::CloseAll();
  const absl::Status called = NoThrow([&] {
    if (on_drained) on_drained();
    return absl::OkStatus();
  });
  // The release itself has succeeded, and its status must say so.
  if (!called.ok()) {
    Warn(absl::StrCat("in the on_drained callback of ", name(), ", ",
                      called.message()));
  }
  return absl::OkStatus();
}

absl::Status Lease::Release(Releaser releaser, std::string how,
                            Deadline deadline) {
  // The exit handler has drained all that there was.
  if (state_ == State::kReleased ||
      cuda::process_phase == cuda::ProcessPhase::kExited) {
    return absl::OkStatus();
  }
  // The callback may end the last handle.
  const std::shared_ptr<Lease> self = shared_from_this();
  return About(name(), NoThrow([&] {
                 GL_RETURN_IF_ERROR(StreamLock::CheckAvailable());
                 GL_RETURN_IF_ERROR(StopTakingWork(releaser, std::move(how)));
                 absl::Status drained = Drain(deadline);
                 if (IsDrained(drained)) GL_RETURN_IF_ERROR(CloseAll(deadline));
                 return drained;
               }));
}

}  // namespace graphlease::internal
