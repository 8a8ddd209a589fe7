#ifndef GRAPHLEASE_SRC_CORE_MEMORY_BLOCK_LIST_H_
#define GRAPHLEASE_SRC_CORE_MEMORY_BLOCK_LIST_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/handles.h"
#include "src/core/memory/scratch_memory.h"

namespace graphlease::internal {

// Scratch on a device without virtual memory management. Each block comes from
// cudaMalloc() and stands for one stretch of offsets. Graphs may still use a
// block that was outgrown, so it stays, and a larger one is added.
class BlockList final : public ScratchMemory {
 public:
  explicit BlockList(const cuda::Context& context) : context_(context) {}

  absl::StatusOr<std::byte*> Provide(size_t offset, size_t bytes) override;
  // Waits for the whole device, as cudaFree() does.
  void Shrink(size_t bytes) override;

  size_t mapped_bytes() const override;
  size_t granule_bytes() const override;

 private:
  struct Block {
    // Whether it takes a request that ends there. Small requests stay out of a
    // large block, or their graphs would keep it from being freed.
    bool Admits(size_t request_end) const;

    cuda::Owned<void*, cudaFree> memory;
    size_t begin = 0;
    size_t end = 0;
  };

  absl::StatusOr<std::byte*> AddBlock(size_t offset, size_t bytes);

  const cuda::Context context_;
  // The oldest that fits serves, so a request keeps its address.
  std::vector<Block> blocks_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_MEMORY_BLOCK_LIST_H_
