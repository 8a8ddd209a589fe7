// A lease says that a CUDA stream stays alive until Release(). Sessions and
// arenas are opened with its tokens, and Release() drains and closes them.

#ifndef GRAPHLEASE_STREAM_LEASE_H_
#define GRAPHLEASE_STREAM_LEASE_H_

#if __cplusplus < 202002L
#include "graphlease/internal/needs_cxx20.h"
#endif

#include <cuda_runtime_api.h>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/internal/export.h"

namespace graphlease {
namespace internal {
class Lease;
}  // namespace internal

// What Release() does about sessions and arenas that are still open.
enum class ReleasePolicy {
  // Closes them. Their later calls fail, and their destructors are harmless.
  kClose,
  // Fails with a list of them and changes nothing. The lease's destructor,
  // which cannot fail, closes them and writes the list to standard error.
  kRefuse,
  // Writes the list to standard error and aborts the process.
  kAbort,
};

struct LeaseOptions {
  // Shown in messages.
  std::string name = {};
  ReleasePolicy release_policy = ReleasePolicy::kClose;
  // Called once, on the releasing thread, after all has drained and closed. It
  // may destroy a borrowed stream. Not called once the process is exiting.
  std::function<void()> on_drained = {};
  // Borrow() refuses a stream of any other device. Create() makes its stream
  // on this device rather than the current one.
  std::optional<int> device = {};
};

// The right to open sessions and arenas on a lease. Copyable and thread-safe.
// It keeps neither the lease nor the stream alive, and may outlive both.
class GRAPHLEASE_EXPORT LeaseToken {
 public:
  LeaseToken() = default;

  // A token of the oldest live lease on `stream`, which must be a live stream.
  // kNotFound if it has none.
  GRAPHLEASE_SAME_ABSEIL static absl::StatusOr<LeaseToken> Find(
      cudaStream_t stream);

  // Whether the lease still takes work.
  bool valid() const;

 private:
  friend class internal::Lease;

  std::shared_ptr<internal::Lease> lease_;
};

// Release the lease before the stream is destroyed; docs/lifetimes.md says what
// happens otherwise. Move-only. All calls but moving and destroying the handle
// are thread-safe.
class GRAPHLEASE_EXPORT StreamLease {
 public:
  // Leases a stream that the caller keeps owning. Several leases may share a
  // stream. Name the default stream as cudaStreamLegacy: null is refused, and
  // so is cudaStreamPerThread.
  GRAPHLEASE_SAME_ABSEIL static absl::StatusOr<StreamLease> Borrow(
      cudaStream_t stream, LeaseOptions options = {},
      std::source_location where = std::source_location::current());

  // Makes a non-blocking stream, which is destroyed after its last lease has
  // drained.
  GRAPHLEASE_SAME_ABSEIL static absl::StatusOr<StreamLease> Create(
      LeaseOptions options = {},
      std::source_location where = std::source_location::current());

  StreamLease() = default;
  StreamLease(StreamLease&& other) noexcept = default;
  StreamLease& operator=(StreamLease&& other) noexcept;
  ~StreamLease();

  // Null for an empty handle, and once the stream is known to be destroyed.
  cudaStream_t stream() const;
  LeaseToken token() const;

  // Refuses new work, waits for calls in progress and for this lease's work on
  // the GPU, then closes its sessions and arenas. After OK or kAborted the
  // lease never touches the stream again. Idempotent.
  absl::Status Release(
      std::source_location where = std::source_location::current());

  // The same, but after `timeout` it fails with kDeadlineExceeded and names who
  // is still busy. The lease then keeps refusing new work; release it again.
  absl::Status Release(
      std::chrono::nanoseconds timeout,
      std::source_location where = std::source_location::current());

 private:
  std::shared_ptr<internal::Lease> lease_;
};

}  // namespace graphlease

#endif  // GRAPHLEASE_STREAM_LEASE_H_
