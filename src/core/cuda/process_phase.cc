#include "src/core/cuda/process_phase.h"

namespace graphlease::cuda {

constinit std::atomic<ProcessPhase> process_phase = ProcessPhase::kRunning;

}  // namespace graphlease::cuda
