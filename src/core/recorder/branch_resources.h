#ifndef GRAPHLEASE_SRC_CORE_RECORDER_BRANCH_RESOURCES_H_
#define GRAPHLEASE_SRC_CORE_RECORDER_BRANCH_RESOURCES_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "src/core/cuda/handles.h"
#include "src/core/cuda/stream_factory.h"
#include "src/core/runtime/library_handle_kind.h"
#include "src/core/runtime/pooled_handle.h"

namespace graphlease::internal {

// What one branch of a session needs, made on first use and kept from call to
// call. Branches nest, so this is a tree; those that may overlap share nothing.
class BranchResources {
 public:
  explicit BranchResources(cuda::StreamFactory& streams) : streams_(streams) {}

  // A stream that only this branch uses. The first call's flags count.
  absl::StatusOr<cudaStream_t> stream(unsigned flags = cudaStreamNonBlocking);
  // For forking and joining this branch.
  absl::StatusOr<cudaEvent_t> event();
  absl::StatusOr<void*> LibraryHandle(const LibraryHandleKind& kind);

  // For the body of an If() or While(). It is no branch's, because a branch's
  // stream stays in the outer capture.
  BranchResources& conditional_body() { return Child(0); }
  BranchResources& branch(size_t index) { return Child(1 + index); }

 private:
  BranchResources& Child(size_t index);

  cuda::StreamFactory& streams_;
  cuda::Stream stream_;
  // An ordinary stream that joined a green capture would expose it again.
  cuda::Stream green_stream_;
  cuda::Event event_;
  std::vector<PooledHandle::Loan> library_handles_;
  std::vector<std::unique_ptr<BranchResources>> children_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_RECORDER_BRANCH_RESOURCES_H_
