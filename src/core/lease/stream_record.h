// What the library knows of one leased stream.

#ifndef GRAPHLEASE_SRC_CORE_LEASE_STREAM_RECORD_H_
#define GRAPHLEASE_SRC_CORE_LEASE_STREAM_RECORD_H_

#include <cuda_runtime_api.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "src/base/deadline.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/device_traits.h"
#include "src/core/cuda/handles.h"
#include "src/core/runtime/holder.h"

namespace graphlease::internal {

class Lease;

using StreamId =
    unsigned long long;  // NOLINT(google-runtime-int): CUDA's type.

// Shared by all leases on the stream.
struct StreamRecord {
  const cudaStream_t stream;
  const cuda::Context context;
  const DeviceTraits device;
  // Tells a recycled handle from this stream. CUDA gives none during a capture.
  const std::optional<StreamId> id;

  // Set once the stream is known to be destroyed, or about to be.
  std::atomic<bool> destroyed = false;
  // Whose call holds the lock. For comparison only.
  std::atomic<const Holder*> caller = nullptr;

  // Serializes recording, patching, launching and closing. Take it through a
  // StreamLock. It guards the rest of this record, and the state of the
  // stream's sessions and arenas.
  std::mutex mutex = {};
  // Oldest first.
  std::vector<Lease*> leases = {};
  // Set if StreamLease::Create() made the stream.
  cuda::Stream owned = {};
};

// Holds a stream's lock. User code runs under it (bodies, and the destructors
// of arguments), so a thread never takes a second one: calls that would are
// refused, and destructors are put off until it is let go.
class StreamLock {
 public:
  explicit StreamLock(StreamRecord& record, const Holder* caller = nullptr,
                      Deadline deadline = kNoDeadline);
  StreamLock(const StreamLock&) = delete;
  StreamLock& operator=(const StreamLock&) = delete;
  ~StreamLock();

  // False if the deadline passed first.
  bool held() const { return held_; }

  static bool HeldByThisThread();

  // Fails unless the process is running and this thread may take a lock.
  static absl::Status CheckAvailable();

  // Runs `action` as soon as this thread holds no lock, which is usually now.
  static void WhenAvailable(std::function<void()> action);

 private:
  StreamRecord& record_;
  bool held_ = true;
  std::vector<std::function<void()>> put_off_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_LEASE_STREAM_RECORD_H_
