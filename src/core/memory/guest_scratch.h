#ifndef GRAPHLEASE_SRC_CORE_MEMORY_GUEST_SCRATCH_H_
#define GRAPHLEASE_SRC_CORE_MEMORY_GUEST_SCRATCH_H_

#include <cuda_runtime_api.h>

#include <cstddef>

#include "absl/status/statusor.h"
#include "src/core/memory/scratch_arena.h"
#include "src/core/memory/scratch_source.h"

namespace graphlease::internal {

// Scratch for a body that runs inside its caller's capture. The memory belongs
// to that graph.
class GuestScratch final : public ScratchSource {
 public:
  // `arena` gives only the device and the limit.
  GuestScratch(const ScratchArena& arena, cudaGraph_t callers_graph)
      : arena_(arena), callers_graph_(callers_graph) {}

  absl::StatusOr<std::byte*> Provide(size_t offset, size_t bytes) override;

 private:
  absl::Status AddBlock(size_t offset, size_t bytes);

  const ScratchArena& arena_;
  cudaGraph_t callers_graph_;
  // The newest block, and the part of the call's scratch that it backs.
  std::byte* block_ = nullptr;
  size_t block_begin_ = 0;
  size_t block_end_ = 0;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_MEMORY_GUEST_SCRATCH_H_
