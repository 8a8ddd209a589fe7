#ifndef GRAPHLEASE_SRC_CORE_SESSION_DRAIN_MARKER_H_
#define GRAPHLEASE_SRC_CORE_SESSION_DRAIN_MARKER_H_

#include <cuda_runtime_api.h>

#include <memory>
#include <mutex>
#include <utility>

#include "absl/status/status.h"
#include "src/base/deadline.h"
#include "src/core/cuda/handles.h"

namespace graphlease::internal {

// An event that follows a session's latest work. It outlives the stream, so
// waiting on it is safe in any teardown order.
class DrainMarker {
 public:
  explicit DrainMarker(cuda::Event event)
      : event_(std::make_shared<cuda::Event>(std::move(event))) {}

  // Moves the marker behind all that is on `stream`. Needs the stream's lock.
  absl::Status Advance(cudaStream_t stream);
  // Thread-safe. Returns at once after Close().
  absl::Status Wait(Deadline deadline) const;
  // Needs the stream's lock.
  void Close();

 private:
  mutable std::mutex mutex_;
  // Written under both locks. A waiter keeps the event alive past Close().
  std::shared_ptr<cuda::Event> event_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_SESSION_DRAIN_MARKER_H_
