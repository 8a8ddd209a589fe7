#ifndef GRAPHLEASE_SRC_CORE_SESSION_EAGER_REASON_H_
#define GRAPHLEASE_SRC_CORE_SESSION_EAGER_REASON_H_

#include <cstddef>
#include <cstdint>

namespace graphlease::internal {

// Why a call runs without a graph: the fields of EagerReasons, and a fallback.
enum class EagerReason : uint8_t {
  kWarmingUp,
  kRequested,
  kCacheFull,
  kBackingOff,
  kCallerCapturing,
  kNoWork,
  kFallback,
};

inline constexpr size_t kEagerReasonCount =
    static_cast<size_t>(EagerReason::kFallback) + 1;

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_EAGER_REASON_H_
