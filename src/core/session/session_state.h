#ifndef GRAPHLEASE_SRC_CORE_SESSION_SESSION_STATE_H_
#define GRAPHLEASE_SRC_CORE_SESSION_SESSION_STATE_H_

#include <atomic>
#include <memory>
#include <optional>
#include <source_location>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/session.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/lease/lease.h"
#include "src/core/lease/stream_record.h"
#include "src/core/lease/watch.h"
#include "src/core/memory/scratch_arena.h"
#include "src/core/recorder/fault_trail.h"
#include "src/core/runtime/holder.h"
#include "src/core/runtime/recording_gate.h"
#include "src/core/session/dispatcher.h"
#include "src/core/session/drain_marker.h"
#include "src/core/session/session_counters.h"

namespace graphlease::internal {

// The life of a Session: opening, admitting calls, draining and closing.
// Thread-safe.
class SessionState final : public Holder {
 public:
  static absl::StatusOr<std::shared_ptr<SessionState>> Open(
      const LeaseToken& token, const SessionOptions& options,
      std::source_location where);

  SessionState(std::shared_ptr<Lease> lease, std::string name,
               cuda::Event event);

  // Calls `use(dispatcher)` with the stream locked and its context current,
  // unless the session or its lease has ended.
  template <typename Use>
  auto WithRunner(const Use& use)
      -> decltype(use(std::declval<Dispatcher&>())) {
    GL_RETURN_IF_ERROR(StreamLock::CheckAvailable());
    StreamRecord& record = *lease_->record();
    // Checked before the lock too, so that refused calls hold up no release.
    if (!lease_->is_open()) return WhyNotOpen();
    const StreamLock lock(record, this);
    if (!lease_->is_open() || closing_) return WhyNotOpen();
    // CUDA refuses the legacy stream while any blocking stream is captured.
    const CallPass pass(
        TargetOf(record.stream == cudaStreamLegacy ? record.stream : nullptr),
        kPatience);
    if (record.context.is_current()) return use(*dispatcher_);
    GL_RETURN_IF_ERROR(record.context.CheckAlive());
    const cuda::ContextScope scope(record.context);
    GL_RETURN_IF_ERROR(scope.status());
    return use(*dispatcher_);
  }

  absl::Status Synchronize();
  // `how` completes "it was ...", for the messages of later calls.
  absl::Status DrainAndClose(std::string how);
  SessionStats stats() const;
  // Names the session in a failure, and the kernel at fault if that is known.
  absl::Status Explain(const absl::Status& status) const;

  absl::Status Drain(Deadline deadline) override;
  void Close() override;

 private:
  absl::Status Equip(const SessionOptions& options, bool validate);
  absl::Status WhyNotOpen() const;

  const std::shared_ptr<Lease> lease_;
  DrainMarker marker_;
  SessionCounters counters_;
  FaultTrail fault_trail_;
  // Set once, while opening.
  std::shared_ptr<ScratchArena> arena_;

  // `how_closed_` is written once under the stream's lock, before `closing_`.
  std::string how_closed_;
  std::atomic<bool> closing_ = false;
  std::atomic<bool> closed_ = false;
  // Guarded by the stream's lock.
  std::optional<Dispatcher> dispatcher_;
  std::unique_ptr<Watch> watch_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_SESSION_STATE_H_
