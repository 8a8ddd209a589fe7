#include "src/core/graph/launchable.h"

#include <utility>

#include "src/base/status_macros.h"
#include "src/core/cuda/driver.h"
#include "src/core/cuda/errors.h"

namespace graphlease::internal {
namespace {

using Refusal = LaunchResult::Refusal;

LaunchResult LaunchSegments(const Launchable& graphs, Recording& recording,
                            cudaStream_t stream) {
  for (size_t i = 0; i < graphs.size(); ++i) {
    if (graphs[i].get() != nullptr) {
      absl::Status status = GL_DRIVER(cuGraphLaunch, graphs[i].get(), stream);
      if (!status.ok()) {
        return {std::move(status),
                i == 0 ? Refusal::kBeforeAnyWork : Refusal::kAfterSomeWork};
      }
    }
    if (std::optional<EagerStep>& step = recording.segments[i].step) {
      absl::Status status = step->Run(stream, recording.bindings);
      if (!status.ok()) return {std::move(status)};
    }
  }
  return {};
}

}  // namespace

absl::StatusOr<Launchable> Instantiate(const Recording& recording) {
  Launchable graphs;
  graphs.reserve(recording.segments.size());
  for (const Segment& segment : recording.segments) {
    cudaGraphExec_t graph = nullptr;
    if (segment.node_count > 0) {
      GL_RETURN_IF_ERROR(
          GL_CUDA(cudaGraphInstantiate, &graph, segment.graph.get(), 0));
    }
    graphs.emplace_back(segment.graph.context(), graph);
  }
  return graphs;
}

LaunchResult Launch(const Launchable& graphs, Recording& recording,
                    cudaStream_t stream) {
  const Surroundings& surroundings = recording.surroundings;
  if (surroundings.empty()) return LaunchSegments(graphs, recording, stream);
  if (absl::Status status = surroundings.Enter(stream); !status.ok())
    return {std::move(status), Refusal::kBeforeAnyWork};
  LaunchResult result = LaunchSegments(graphs, recording, stream);
  if (result.status.ok()) {
    result.status = surroundings.Leave(stream);
    if (!result.status.ok()) result.refusal = Refusal::kAfterSomeWork;
  }
  return result;
}

}  // namespace graphlease::internal
