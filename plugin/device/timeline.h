// How far the plugin's work on one stream has come.

#ifndef GRAPHLEASE_PLUGIN_DEVICE_TIMELINE_H_
#define GRAPHLEASE_PLUGIN_DEVICE_TIMELINE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "graphlease/session.h"

namespace graphlease::plugin {

// It waits through sessions and never touches the stream, so it may outlive
// both. Thread-safe.
class Timeline {
 public:
  // The session must be closed before its last owner drops it.
  void AddSession(const std::shared_ptr<Session>& session);

  // Call after queuing work on one of the sessions. Returns its position.
  uint64_t Advance() { return ++queued_; }

  uint64_t position() const { return queued_; }

  // Whether a wait has shown that the work up to `position` is over.
  bool Reached(uint64_t position) const { return position <= finished_; }

  // Waits for all that has been queued.
  absl::Status Wait();
  // The same, unless `position` has been reached.
  absl::Status WaitFor(uint64_t position) {
    return Reached(position) ? absl::OkStatus() : Wait();
  }

 private:
  std::atomic<uint64_t> queued_ = 0;
  std::atomic<uint64_t> finished_ = 0;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Session>> sessions_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_DEVICE_TIMELINE_H_
