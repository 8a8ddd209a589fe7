// Device memory for ONNX Runtime's tensors.

#ifndef GRAPHLEASE_PLUGIN_ALLOCATOR_H_
#define GRAPHLEASE_PLUGIN_ALLOCATOR_H_

#include <cstddef>
#include <memory>

#include "plugin/device/block_cache.h"
#include "plugin/device/device.h"
#include "plugin/ort_api.h"

namespace graphlease::plugin {

// It knows no session, because an output may outlive the one that made it.
class Allocator : public OrtAllocator {
 public:
  Allocator(std::shared_ptr<Device> device, const OrtLogger* logger);

 private:
  // Logs the reason and gives null on failure.
  void* Allocate(size_t bytes, OrtSyncStream* stream) noexcept;

  const std::shared_ptr<Device> device_;
  const OrtLogger* const logger_;
  BlockCache cache_;
};

}  // namespace graphlease::plugin

#endif  // GRAPHLEASE_PLUGIN_ALLOCATOR_H_
