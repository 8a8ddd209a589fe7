#ifndef GRAPHLEASE_SRC_CORE_GRAPH_LAUNCHABLE_H_
#define GRAPHLEASE_SRC_CORE_GRAPH_LAUNCHABLE_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "src/core/cuda/handles.h"
#include "src/core/graph/recording.h"

namespace graphlease::internal {

// A recording's executable graphs, by segment. Empty for one without nodes.
using Launchable = std::vector<cuda::GraphExec>;

absl::StatusOr<Launchable> Instantiate(const Recording& recording);

struct LaunchResult {
  // Whether CUDA refused a graph, and how much had been queued by then.
  enum class Refusal : uint8_t { kNone, kBeforeAnyWork, kAfterSomeWork };

  absl::Status status = {};
  Refusal refusal = Refusal::kNone;
};

// Queues the graphs, and runs the steps between them.
LaunchResult Launch(const Launchable& graphs, Recording& recording,
                    cudaStream_t stream);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_GRAPH_LAUNCHABLE_H_
