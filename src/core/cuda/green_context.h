#ifndef GRAPHLEASE_SRC_CORE_CUDA_GREEN_CONTEXT_H_
#define GRAPHLEASE_SRC_CORE_CUDA_GREEN_CONTEXT_H_

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/handles.h"

namespace graphlease::cuda {

// A green context that is never made current. No thread can synchronize it, so
// a capture on its streams neither fails another thread's call nor is broken by
// one. Thread-safe.
class GreenContext {
 public:
  // The one that all users of `context` share. It has the multiprocessors of
  // `stream`. Needs `context` current.
  static absl::StatusOr<GreenContext> Beside(const Context& context,
                                             cudaStream_t stream);

  absl::StatusOr<Stream> CreateStream(int priority) const;

 private:
  absl::Status Create(cudaStream_t stream);

  Context context_;
  CUgreenCtx handle_ = nullptr;
};

}  // namespace graphlease::cuda

#endif  // GRAPHLEASE_SRC_CORE_CUDA_GREEN_CONTEXT_H_
