// The streams that the plugin works on, on one device.

#ifndef GRAPHLEASE_PLUGIN_DEVICE_STREAM_REGISTRY_H_
#define GRAPHLEASE_PLUGIN_DEVICE_STREAM_REGISTRY_H_

#include <cuda_runtime_api.h>

#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "plugin/device/leased_stream.h"

namespace graphlease::plugin {

// It keeps no stream alive. Thread-safe.
class StreamRegistry {
 public:
  explicit StreamRegistry(int device) : device_(device) {}

  absl::StatusOr<std::shared_ptr<LeasedStream>> Create();

  // ONNX Runtime sessions on one stream share one LeasedStream. Otherwise the
  // second would join the first's lease, and be closed when the first ends.
  absl::StatusOr<std::shared_ptr<LeasedStream>> Join(cudaStream_t stream);

  // The latest one with this handle, or null. Makes no CUDA call.
  std::shared_ptr<LeasedStream> Find(const void* handle);

 private:
  struct Entry {
    cudaStream_t handle = nullptr;
    std::weak_ptr<LeasedStream> stream;
    // It outlasts `stream` for as long as that takes to drain.
    LeaseToken own_lease;
  };

  // Whether the stream is under a lease that the plugin is about to release.
  bool IsEnding(cudaStream_t stream);
  void Add(const std::shared_ptr<LeasedStream>& stream);

  const int device_;
  std::mutex join_mutex_;  // Taken before `mutex_`.
  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_DEVICE_STREAM_REGISTRY_H_
