#ifndef GRAPHLEASE_SRC_CORE_GRAPH_ERROR_SCOPE_H_
#define GRAPHLEASE_SRC_CORE_GRAPH_ERROR_SCOPE_H_

#include <cuda_runtime_api.h>

#include "graphlease/internal/call.h"

namespace graphlease::internal {

// Catches errors that user code leaves in cudaGetLastError(). A <<<...>>>
// launch that fails says so only there; unseen, it would leave a graph that
// lacks the kernel. An error from before the scope stays the caller's.
class ErrorScope {
 public:
  explicit ErrorScope(const LastError& last_error)
      : last_error_(last_error), before_(last_error.peek()) {}

  cudaError_t TakeNewError() const {
    const cudaError_t error = last_error_.peek();
    if (error == before_ || error == cudaSuccess) return cudaSuccess;
    last_error_.take();
    return error == cudaErrorNotReady ? cudaSuccess : error;
  }

 private:
  const LastError last_error_;
  const cudaError_t before_;
};

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_GRAPH_ERROR_SCOPE_H_
