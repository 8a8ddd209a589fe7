#ifndef GRAPHLEASE_SRC_CORE_GRAPH_SURROUNDINGS_H_
#define GRAPHLEASE_SRC_CORE_GRAPH_SURROUNDINGS_H_

#include <cuda_runtime_api.h>

#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "src/core/cuda/handles.h"
#include "src/core/runtime/handle_fate.h"

namespace graphlease::internal {

// The events that a body records, and the streams that it forks with them. A
// capture turns these into edges and forgets them, yet the program may use them
// before and after the call. So each launch is ordered with them.
class Surroundings {
 public:
  void NoteRecord(cudaEvent_t event, cudaStream_t stream);
  // False if the body has not recorded `event`.
  bool NoteWait(cudaEvent_t event);
  void NoteFork(cudaStream_t stream);
  // For an event that a node of the graph records or waits for.
  void NoteNodeOf(cudaEvent_t event);
  // For a stream or an event that the body destroys.
  void Forget(const void* handle);

  // Whether the body recorded an event for which it did not wait.
  bool LeavesAnEvent() const;
  std::vector<const void*> handles() const;

  // Call before the rest, once all is noted.
  absl::Status Prepare(const cuda::Context& context);
  // Joins the forks that are still capturing to `stream`.
  absl::Status JoinCapture(cudaStream_t stream);
  // These go around a launch on `stream`.
  absl::Status Enter(cudaStream_t stream) const;
  absl::Status Leave(cudaStream_t stream) const;

  // From now on, is_outdated() tells whether a handle was destroyed, or an
  // event was timed, which one recorded after the launch cannot be.
  void FollowHandles();
  bool is_outdated() const;
  bool empty() const { return events_.empty() && forks_.empty(); }

 private:
  struct Event {
    cudaEvent_t handle;
    bool awaited = false;
    std::shared_ptr<const HandleFate> fate = nullptr;
  };
  struct Fork {
    cudaStream_t handle;
    // If so, the body's later work may depend on the stream's earlier work.
    bool was_recorded = false;
  };

  std::vector<Event> events_;
  std::vector<Fork> forks_;
  // Of the forks, and of the events in nodes.
  std::vector<std::shared_ptr<const HandleFate>> fates_;
  cuda::Event link_;
};

// Makes later work on `waiter` follow earlier work on `stream`.
absl::Status OrderAfter(cudaStream_t stream, cudaStream_t waiter,
                        cudaEvent_t link);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_GRAPH_SURROUNDINGS_H_
