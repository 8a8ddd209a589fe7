#ifndef GRAPHLEASE_SRC_CORE_LEASE_LEASE_H_
#define GRAPHLEASE_SRC_CORE_LEASE_LEASE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <source_location>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/stream_lease.h"
#include "src/base/deadline.h"
#include "src/core/cuda/process_phase.h"
#include "src/core/lease/stream_record.h"
#include "src/core/runtime/holder.h"

namespace graphlease::internal {

// The state behind a StreamLease and its tokens. Thread-safe.
class Lease : public Holder, public std::enable_shared_from_this<Lease> {
 public:
  // Who is ending the lease, which decides whether its policy may object.
  enum class Releaser : uint8_t { kCaller, kDestructor, kViolation };

  Lease(std::shared_ptr<StreamRecord> record, LeaseOptions options,
        std::source_location made_at);

  static absl::StatusOr<std::shared_ptr<Lease>> Of(const LeaseToken& token);
  LeaseToken token();

  const std::shared_ptr<StreamRecord>& record() const { return record_; }

  // A call asks this under the stream's lock, so none slips in after a drain.
  bool is_open() const {
    return state_ == State::kOpen && !record_->destroyed &&
           cuda::ProcessIsRunning();
  }
  // Says why the lease takes no work, if so.
  absl::Status CheckOpen() const {
    return is_open() ? absl::OkStatus() : WhyNotOpen();
  }

  // Makes later calls fail with `status` if it says that the context is dead.
  void NoteWaitResult(const absl::Status& status);

  // The lease drains and closes `holder`, unless it is removed first.
  absl::Status Add(std::shared_ptr<Holder> holder);
  void Remove(const Holder& holder);
  Holders holders() const;

  // Waits for calls in progress and for the work that they queued.
  absl::Status Drain(Deadline deadline) override;
  // Waits only for work that is queued already.
  absl::Status DrainHolders(Deadline deadline);

  // `how` completes "the lease was ...", for the messages of later calls.
  absl::Status Release(Releaser releaser, std::string how, Deadline deadline);

 private:
  enum class State : uint8_t {
    kOpen,
    // A wait found the context dead.
    kFaulted,
    kReleasing,
    kReleased,
  };

  absl::Status WhyNotOpen() const;
  absl::Status StopTakingWork(Releaser releaser, std::string how);
  absl::Status CloseAll(Deadline deadline);
  absl::Status StillInACall() const;

  const std::shared_ptr<StreamRecord> record_;
  const ReleasePolicy policy_;
  // Guarded by the stream's lock.
  std::function<void()> on_drained_;

  // Taken last: nothing else is locked or called under it.
  mutable std::mutex mutex_;
  std::atomic<State> state_ = State::kOpen;
  absl::Status refusal_;
  Holders holders_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_LEASE_LEASE_H_
