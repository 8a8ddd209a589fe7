#ifndef GRAPHLEASE_SRC_SESSION_LANE_EQUIPMENT_H_
#define GRAPHLEASE_SRC_SESSION_LANE_EQUIPMENT_H_

#include <cuda_runtime_api.h>

#include <vector>

#include "absl/status/statusor.h"
#include "src/cuda/context.h"
#include "src/cuda/handles.h"
#include "src/runtime/library_handle_kind.h"
#include "src/runtime/pooled_handle.h"

namespace graphlease::internal {

// What one lane of a session needs, made on first use and kept from call to
// call.
class LaneEquipment {
 public:
  explicit LaneEquipment(const cuda::Context& context) : context_(context) {}

  // A stream that only this lane uses.
  absl::StatusOr<cudaStream_t> stream();
  absl::StatusOr<void*> LibraryHandle(const LibraryHandleKind& kind);

 private:
  const cuda::Context& context_;
  cuda::Stream stream_;
  std::vector<PooledHandle::Loan> library_handles_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_SESSION_LANE_EQUIPMENT_H_
