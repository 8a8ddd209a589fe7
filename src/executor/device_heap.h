// Long-lived memory on one device: weights, and an engine's tensors.

#ifndef GRAPHLEASE_SRC_EXECUTOR_DEVICE_HEAP_H_
#define GRAPHLEASE_SRC_EXECUTOR_DEVICE_HEAP_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/handles.h"

namespace graphlease::executor {

// cudaFree() and cudaFreeHost() wait for the whole device, so the heap has a
// memory pool and a stream of its own, and waits for that stream alone. Only
// on a device without pools does it call cudaFree(). Its memory keeps it alive.
// Thread-safe.
class DeviceHeap : public std::enable_shared_from_this<DeviceHeap> {
 public:
  static constexpr size_t kFlagsPerPage = 1024;

  static absl::StatusOr<std::shared_ptr<DeviceHeap>> Create(int device);

  DeviceHeap(const DeviceHeap&) = delete;
  DeviceHeap& operator=(const DeviceHeap&) = delete;
  ~DeviceHeap();

  const cuda::Context& context() const { return context_; }

  // Aligned to 256 bytes and ready for any stream. No queued work may use it
  // when its last owner ends.
  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes);

  // A page of zeros in host memory, which kernels write at the same address.
  absl::StatusOr<std::shared_ptr<int32_t>> AllocateFlags();

  // Between any two kinds of memory. The copy is over when the call returns.
  absl::Status Copy(void* to, const void* from, size_t bytes);

  // Waits for the work that cudaMemcpy() would follow.
  absl::Status WaitForDefaultStream();

  // Fills device memory with zeros, and waits for that too.
  absl::Status Clear(std::byte* memory, size_t bytes);

 private:
  explicit DeviceHeap(const cuda::Context& context) : context_(context) {}

  // Runs `calls` in the heap's context, where they break nobody's capture.
  absl::Status InContext(absl::FunctionRef<absl::Status()> calls) const;
  void Free(std::byte* memory);

  const cuda::Context context_;
  cuda::Stream stream_;
  cudaMemPool_t pool_ = nullptr;  // Null if the device has none.
  std::mutex pages_mutex_;
  size_t page_count_ = 0;
  std::vector<int32_t*> spare_pages_;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_DEVICE_HEAP_H_
