#ifndef GRAPHLEASE_SRC_BASE_DEADLINE_H_
#define GRAPHLEASE_SRC_BASE_DEADLINE_H_

#include <chrono>

namespace graphlease::internal {

using Deadline = std::chrono::steady_clock::time_point;

inline constexpr Deadline kNoDeadline = Deadline::max();

// How often a timed wait looks again, as CUDA has no timed wait of its own.
inline constexpr std::chrono::microseconds kPollInterval{100};

inline Deadline DeadlineAfter(std::chrono::nanoseconds timeout) {
  const Deadline now = std::chrono::steady_clock::now();
  return timeout >= kNoDeadline - now ? kNoDeadline : now + timeout;
}

inline bool HasPassed(Deadline deadline) {
  return std::chrono::steady_clock::now() >= deadline;
}

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_BASE_DEADLINE_H_
