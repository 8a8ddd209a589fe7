#include "src/core/lease/stream_record.h"

#include <thread>
#include <utility>

#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/runtime/process.h"

namespace graphlease::internal {
namespace {

constinit thread_local StreamLock* lock_of_this_thread = nullptr;

}  // namespace

StreamLock::StreamLock(StreamRecord& record, const Holder* caller,
                       Deadline deadline)
    : record_(record) {
  if (deadline == kNoDeadline) {
    record_.mutex.lock();
  } else {
    while (!record_.mutex.try_lock()) {
      held_ = !HasPassed(deadline);
      if (!held_) return;
      std::this_thread::sleep_for(kPollInterval);
    }
  }
  record_.caller.store(caller, std::memory_order_relaxed);
  lock_of_this_thread = this;
}

StreamLock::~StreamLock() {
  if (!held_) return;
  lock_of_this_thread = nullptr;
  record_.caller.store(nullptr, std::memory_order_relaxed);
  record_.mutex.unlock();
  for (const std::function<void()>& action : put_off_) {
    NoThrow([&] {
      action();
      return absl::OkStatus();
    }).IgnoreError();
  }
}

bool StreamLock::HeldByThisThread() { return lock_of_this_thread != nullptr; }

absl::Status StreamLock::CheckAvailable() {
  GL_RETURN_IF_ERROR(CheckProcess());
  if (!HeldByThisThread()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "called from inside a body, which may use only its Recorder. Make this "
      "call before or after Run()");
}

void StreamLock::WhenAvailable(std::function<void()> action) {
  if (HeldByThisThread()) {
    lock_of_this_thread->put_off_.push_back(std::move(action));
  } else {
    action();
  }
}

}  // namespace graphlease::internal
