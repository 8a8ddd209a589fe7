#include "plugin/device/timeline.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace graphlease::plugin {

void Timeline::AddSession(const std::shared_ptr<Session>& session) {
  const std::lock_guard lock(mutex_);
  std::erase_if(sessions_, [](const auto& weak) { return weak.expired(); });
  sessions_.push_back(session);
}

absl::Status Timeline::Wait() {
  const uint64_t target = queued_;
  if (Reached(target)) return absl::OkStatus();
  absl::InlinedVector<std::shared_ptr<Session>, 4> sessions;
  {
    const std::lock_guard lock(mutex_);
    for (const std::weak_ptr<Session>& weak : sessions_) {
      if (auto session = weak.lock()) sessions.push_back(std::move(session));
    }
  }
  // Oldest first, so that the wait for a run's copies passes while its kernels
  // run. Only a later session can name the kernel at fault.
  absl::Status failure;
  for (const std::shared_ptr<Session>& session : sessions) {
    absl::Status status = session->Synchronize();
    // A closed session was drained when it closed.
    if (!status.ok() && !absl::IsFailedPrecondition(status)) {
      failure = std::move(status);
    }
  }
  if (!failure.ok()) return failure;
  const std::lock_guard lock(mutex_);
  finished_ = std::max<uint64_t>(finished_, target);
  return absl::OkStatus();
}

}  // namespace graphlease::plugin
