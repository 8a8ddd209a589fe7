// Device memory for ONNX Runtime's tensors.

#ifndef GRAPHLEASE_PLUGIN_MEMORY_ALLOCATOR_H_
#define GRAPHLEASE_PLUGIN_MEMORY_ALLOCATOR_H_

#include <cstddef>
#include <memory>

#include "plugin/device/device.h"
#include "plugin/ort_api.h"
#include "src/executor/memory_budget.h"

namespace graphlease::plugin {

// It knows no session, because an output may outlive the one that made it.
class Allocator : public OrtAllocator {
 public:
  // `logger` must outlive the allocator.
  Allocator(std::shared_ptr<Device> device,
            std::shared_ptr<executor::MemoryBudget> budget,
            const OrtLogger* logger);

 private:
  class Blocks;

  // Logs the reason and gives null on failure.
  void* Allocate(size_t bytes, OrtSyncStream* stream) noexcept;

  const std::shared_ptr<Device> device_;
  const std::shared_ptr<executor::MemoryBudget> budget_;
  const OrtLogger* const logger_;
  // Another session shares them while it reclaims memory.
  const std::shared_ptr<Blocks> blocks_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_MEMORY_ALLOCATOR_H_
