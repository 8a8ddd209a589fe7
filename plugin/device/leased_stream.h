// A stream that the plugin works on, and the lease under which it does so.

#ifndef GRAPHLEASE_PLUGIN_DEVICE_LEASED_STREAM_H_
#define GRAPHLEASE_PLUGIN_DEVICE_LEASED_STREAM_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/arena.h"
#include "graphlease/session.h"
#include "graphlease/stream_lease.h"
#include "plugin/device/timeline.h"
#include "src/core/lease/callers_graph.h"

namespace graphlease::plugin {

enum class LeaseKind : uint8_t {
  kApplication,  // The caller's stream, under the caller's lease.
  kBorrowed,     // The caller's stream, under a lease of the plugin.
  kOwned,        // A stream of the plugin.
};

// All work goes through sessions, so the stream may be destroyed first.
// Thread-safe.
class LeasedStream {
 public:
  static absl::StatusOr<std::shared_ptr<LeasedStream>> Create(int device);
  // Joins the lease on `stream`, or borrows the stream if it has none.
  static absl::StatusOr<std::shared_ptr<LeasedStream>> Join(
      int device, cudaStream_t stream);
  static absl::StatusOr<std::shared_ptr<LeasedStream>> Borrow(
      int device, cudaStream_t stream);

  ~LeasedStream();

  cudaStream_t handle() const { return handle_; }
  LeaseKind kind() const { return kind_; }
  // Not valid under the application's lease.
  LeaseToken own_lease() const { return lease_.token(); }
  const std::shared_ptr<Timeline>& timeline() const { return timeline_; }

  // Once the lease has been released, says where.
  absl::Status CheckOpen();

  absl::StatusOr<Arena> OpenArena(ArenaOptions options) const {
    return Arena::Create(token_, std::move(options));
  }
  // A session that the timeline waits for.
  absl::StatusOr<std::shared_ptr<Session>> OpenSession(SessionOptions options);

  // If the application is capturing the stream, its graph keeps what `make`
  // returns, and the plugin's code, for as long as it lives.
  absl::Status KeepWithCallersGraph(
      absl::FunctionRef<absl::StatusOr<internal::Keepsake>()> make);

  // These two leave it to the caller to advance the timeline.
  absl::Status Queue(absl::FunctionRef<absl::Status(Recorder&)> work);
  absl::Status QueueCopy(void* to, const void* from, size_t bytes);

 private:
  LeasedStream(cudaStream_t handle, LeaseKind kind, StreamLease lease,
               LeaseToken token);

  static absl::StatusOr<std::shared_ptr<LeasedStream>> Open(cudaStream_t handle,
                                                            LeaseKind kind,
                                                            StreamLease lease,
                                                            LeaseToken token);

  const cudaStream_t handle_;
  const LeaseKind kind_;
  StreamLease lease_;  // Empty under the application's.
  const LeaseToken token_;
  const std::shared_ptr<Timeline> timeline_ = std::make_shared<Timeline>();
  // Its own session keeps copies out of the model's counters.
  std::shared_ptr<Session> copies_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_DEVICE_LEASED_STREAM_H_
