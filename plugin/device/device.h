// What all of the plugin's sessions and tensors on one GPU share.

#ifndef GRAPHLEASE_PLUGIN_DEVICE_DEVICE_H_
#define GRAPHLEASE_PLUGIN_DEVICE_DEVICE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "plugin/device/leased_stream.h"
#include "plugin/device/staging.h"
#include "plugin/device/stream_registry.h"
#include "plugin/device/use_tracker.h"
#include "plugin/ort_api.h"
#include "src/executor/device_heap.h"
#include "src/executor/memory_budget.h"
#include "src/tensor/view.h"

namespace graphlease::plugin {

inline constexpr uint32_t kNvidiaVendorId = 0x10DE;

struct DeviceInfo {
  int ordinal = 0;
  std::string name;
  std::string pci_bus_id;
  // No GPU: its memory is the host's, and it has no streams and no heap.
  bool plan_only = false;
};

// Makes no CUDA context until it is used. Thread-safe.
class Device {
 public:
  // All registrations of the library share it, since ONNX Runtime passes one's
  // tensors to another's sessions and copies.
  static absl::StatusOr<std::shared_ptr<Device>> Open(DeviceInfo info);

  const DeviceInfo& info() const { return info_; }
  const OrtMemoryInfo* memory_info() const { return memory_info_.get(); }
  bool Holds(const OrtMemoryDevice* memory) const;

  StreamRegistry& streams() { return streams_; }
  UseTracker& uses() { return uses_; }
  // Knows the caches of every session on the device.
  const std::shared_ptr<executor::MemoryBudget>& budget() { return budget_; }
  absl::StatusOr<std::shared_ptr<executor::DeviceHeap>> heap();
  // Counts up whenever the heap is made anew, as after cudaDeviceReset(). The
  // memory of earlier ones is gone.
  absl::StatusOr<int64_t> HeapGeneration();

  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes);
  // How often Allocate() has succeeded.
  int64_t allocations() const { return allocations_; }

  // Waits for all work on the device, whoever queued it.
  absl::Status Synchronize();

  // Queues a copy on `stream`. Without one, waits for the plugin's work on
  // either tensor and, as cudaMemcpy() does, for the default stream and the
  // copy.
  absl::Status Copy(void* to, const void* from, size_t bytes,
                    LeasedStream* stream);
  // Writes the elements of `from`, which `order` is a view of, densely to `to`.
  // Both are on the device. Without a stream, it waits.
  absl::Status Rearrange(std::span<std::byte> to,
                         std::span<const std::byte> from, View order,
                         std::shared_ptr<LeasedStream> stream);

 private:
  Device(DeviceInfo info, OrtMemoryInfo* memory_info);

  absl::Status CopyOnStream(std::span<std::byte> to, const std::byte* from,
                            LeasedStream& stream);
  // Null where CUDA's own copy is the better.
  std::shared_ptr<Staging> StagingFor(std::span<std::byte> to);

  const DeviceInfo info_;
  const OrtPtr<OrtMemoryInfo> memory_info_;
  StreamRegistry streams_;
  UseTracker uses_;
  const std::shared_ptr<executor::MemoryBudget> budget_ =
      std::make_shared<executor::MemoryBudget>();
  std::atomic<int64_t> allocations_ = 0;
  std::atomic<std::thread::id> last_downloader_;
  std::atomic<int64_t> heap_generation_ = 0;
  std::mutex heap_mutex_;
  std::shared_ptr<executor::DeviceHeap> heap_;
  std::shared_ptr<Staging> staging_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_DEVICE_DEVICE_H_
