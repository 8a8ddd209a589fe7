#ifndef GRAPHLEASE_SRC_CORE_MEMORY_SCRATCH_MEMORY_H_
#define GRAPHLEASE_SRC_CORE_MEMORY_SCRATCH_MEMORY_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "src/core/cuda/context.h"
#include "src/core/memory/scratch_source.h"

namespace graphlease::internal {

// Device memory that grows without moving what it has handed out. Growing is
// safe during a capture. The owner must wait for the GPU before it shrinks or
// ends. Not thread-safe.
class ScratchMemory : public ScratchSource {
 public:
  // Of the kind that the device supports. No request may end past `max_bytes`.
  static absl::StatusOr<std::unique_ptr<ScratchMemory>> Open(
      const cuda::Context& context, int device, size_t max_bytes);

  virtual ~ScratchMemory() = default;

  // Gives back what no request that ended within `bytes` was served from.
  virtual void Shrink(size_t bytes) = 0;

  virtual size_t mapped_bytes() const = 0;
  virtual size_t granule_bytes() const = 0;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_MEMORY_SCRATCH_MEMORY_H_
