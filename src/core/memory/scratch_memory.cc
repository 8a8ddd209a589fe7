#include "src/core/memory/scratch_memory.h"

#include "src/base/status_macros.h"
#include "src/core/cuda/features.h"
#include "src/core/memory/block_list.h"
#include "src/core/memory/mapped_range.h"

namespace graphlease::internal {

absl::StatusOr<std::unique_ptr<ScratchMemory>> ScratchMemory::Open(
    const cuda::Context& context, int device, size_t max_bytes) {
  GL_ASSIGN_OR_RETURN(const bool can_map, cuda::HasVirtualMemory(device));
  if (can_map) return MappedRange::Reserve(context, device, max_bytes);
  return std::make_unique<BlockList>(context);
}

}  // namespace graphlease::internal
