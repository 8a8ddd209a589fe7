#ifndef GRAPHLEASE_SRC_CORE_GRAPH_COPIED_BUFFERS_H_
#define GRAPHLEASE_SRC_CORE_GRAPH_COPIED_BUFFERS_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <vector>

#include "absl/status/status.h"

namespace graphlease::internal {

// The allocations that a body's own copies use. A copy node refers to those and
// not only to addresses: once one is freed, launching the graph can crash the
// driver, even if a new allocation has the same address.
class CopiedBuffers {
 public:
  // Fails for pageable memory, which is often a local variable of the body.
  absl::Status AddThoseOf(cudaGraph_t graph);

  bool AnyWasFreed() const;

 private:
  struct Buffer {
    uint64_t address;
    uint64_t id;
  };

  absl::Status Add(const void* address);

  // One for each allocation, by id.
  std::vector<Buffer> buffers_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_GRAPH_COPIED_BUFFERS_H_
