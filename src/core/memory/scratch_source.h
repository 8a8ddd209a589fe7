#ifndef GRAPHLEASE_SRC_CORE_MEMORY_SCRATCH_SOURCE_H_
#define GRAPHLEASE_SRC_CORE_MEMORY_SCRATCH_SOURCE_H_

#include <cstddef>

#include "absl/status/statusor.h"

namespace graphlease::internal {

// Where one call of a body gets its scratch.
class ScratchSource {
 public:
  // `bytes` of device memory that lie `offset` into this call's scratch.
  virtual absl::StatusOr<std::byte*> Provide(size_t offset, size_t bytes) = 0;

 protected:
  ~ScratchSource() = default;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_MEMORY_SCRATCH_SOURCE_H_
