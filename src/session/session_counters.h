#ifndef GRAPHLEASE_SRC_SESSION_SESSION_COUNTERS_H_
#define GRAPHLEASE_SRC_SESSION_SESSION_COUNTERS_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

#include "graphlease/session.h"

namespace graphlease::internal {

// Written under the stream's lock and read without it, so that stats() waits
// for no recording.
class Counter {
 public:
  void Set(int64_t value) { value_.store(value, std::memory_order_relaxed); }
  void Add(int64_t amount = 1) { Set(get() + amount); }
  int64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<int64_t> value_ = 0;
};

class SessionCounters {
 public:
  void NoteFallback(std::string reason) {
    fallbacks_.Add();
    const std::lock_guard lock(mutex_);
    last_fallback_reason_.swap(reason);
  }

  SessionStats Read() const {
    const std::lock_guard lock(mutex_);
    return {.captures = captures.get(),
            .replays = replays.get(),
            .updates = updates.get(),
            .eager_runs = eager_runs.get(),
            .evictions = evictions.get(),
            .patches = patches.get(),
            .fallbacks = fallbacks_.get(),
            .last_fallback_reason = last_fallback_reason_,
            .cached_graphs = static_cast<size_t>(cached_graphs.get())};
  }

  Counter captures;
  Counter replays;
  Counter updates;
  Counter eager_runs;
  Counter evictions;
  Counter patches;
  Counter cached_graphs;

 private:
  Counter fallbacks_;
  mutable std::mutex mutex_;
  std::string last_fallback_reason_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_SESSION_SESSION_COUNTERS_H_
