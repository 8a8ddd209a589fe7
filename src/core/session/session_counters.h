#ifndef GRAPHLEASE_SRC_CORE_SESSION_SESSION_COUNTERS_H_
#define GRAPHLEASE_SRC_CORE_SESSION_SESSION_COUNTERS_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

#include "graphlease/session.h"
#include "src/core/session/eager_reason.h"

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
  void NoteEagerRun(EagerReason reason) {
    eager_runs_[static_cast<size_t>(reason)].Add();
  }

  void NoteFallback(std::string reason) {
    const std::lock_guard lock(mutex_);
    last_fallback_reason_.swap(reason);
  }

  SessionStats Read() const {
    using enum EagerReason;
    int64_t eager_runs = 0;
    const auto count = [&](EagerReason reason) {
      const int64_t runs = eager_runs_[static_cast<size_t>(reason)].get();
      eager_runs += runs;
      return runs;
    };
    const int64_t fallbacks = count(kFallback);
    const EagerReasons reasons = {.warming_up = count(kWarmingUp),
                                  .requested = count(kRequested),
                                  .cache_full = count(kCacheFull),
                                  .backing_off = count(kBackingOff),
                                  .caller_capturing = count(kCallerCapturing),
                                  .no_work = count(kNoWork)};
    const std::lock_guard lock(mutex_);
    return {.captures = captures.get(),
            .replays = replays.get(),
            .updates = updates.get(),
            .eager_runs = eager_runs,
            .evictions = evictions.get(),
            .patches = patches.get(),
            .fallbacks = fallbacks,
            .last_fallback_reason = last_fallback_reason_,
            .cached_graphs = static_cast<size_t>(cached_graphs.get()),
            .eager_reasons = reasons,
            .unreplayed_updates = unreplayed_updates.get()};
  }

  Counter captures;
  Counter replays;
  Counter updates;
  Counter unreplayed_updates;
  Counter evictions;
  Counter patches;
  Counter cached_graphs;

 private:
  std::array<Counter, kEagerReasonCount> eager_runs_;
  mutable std::mutex mutex_;
  std::string last_fallback_reason_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_SESSION_COUNTERS_H_
