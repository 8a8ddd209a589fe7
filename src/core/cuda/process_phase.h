// Whether this process may still call CUDA at all.

#ifndef GRAPHLEASE_SRC_CORE_CUDA_PROCESS_PHASE_H_
#define GRAPHLEASE_SRC_CORE_CUDA_PROCESS_PHASE_H_

#include <atomic>
#include <cstdint>

#include "graphlease/internal/export.h"

namespace graphlease::cuda {

enum class ProcessPhase : uint8_t {
  kRunning,
  // The exit handler is waiting for queued work. New work is refused.
  kDraining,
  // CUDA may have been unloaded.
  kExited,
  // A child forked after first use: CUDA and our locks are the parent's.
  kForked,
};

GRAPHLEASE_EXPORT extern constinit std::atomic<ProcessPhase> process_phase;

inline bool ProcessIsRunning() {
  return process_phase == ProcessPhase::kRunning;
}
inline bool MayCallCuda() { return process_phase <= ProcessPhase::kDraining; }

}  // namespace graphlease::cuda

#endif  // GRAPHLEASE_SRC_CORE_CUDA_PROCESS_PHASE_H_
