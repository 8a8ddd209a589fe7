// Device memory for ONNX Runtime's tensors.

#ifndef GRAPHLEASE_PLUGIN_MEMORY_ALLOCATOR_H_
#define GRAPHLEASE_PLUGIN_MEMORY_ALLOCATOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "plugin/device/block_cache.h"
#include "plugin/device/device.h"
#include "plugin/ort_api.h"
#include "src/executor/memory_budget.h"

namespace graphlease::plugin {

// It knows no session, because an output may outlive the one that made it.
class Allocator : public OrtAllocator {
 public:
  // `budget` is null for the allocator that sessions share. `logger` must
  // outlive the allocator.
  Allocator(std::shared_ptr<Device> device,
            std::shared_ptr<executor::MemoryBudget> budget,
            const OrtLogger* logger);
  ~Allocator();

 private:
  // Logs the reason and gives null on failure.
  void* Allocate(size_t bytes, OrtSyncStream* stream) noexcept;
  absl::StatusOr<std::shared_ptr<std::byte>> NewBlock(size_t bytes);
  absl::Status AbandonBlocksOfADeadContext();

  const std::shared_ptr<Device> device_;
  const std::shared_ptr<executor::MemoryBudget> budget_;
  const OrtLogger* const logger_;
  // Of the heap from which the cache has its blocks.
  std::mutex generation_mutex_;
  int64_t generation_ = 0;
  BlockCache cache_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_MEMORY_ALLOCATOR_H_
