// What happens when the library sees a stream about to be destroyed.

#ifndef GRAPHLEASE_SRC_LEASE_ENFORCEMENT_H_
#define GRAPHLEASE_SRC_LEASE_ENFORCEMENT_H_

#include <cuda_runtime_api.h>

#include "graphlease/internal/export.h"

namespace graphlease::internal {

// If `stream` is leased: drains and closes all that is on it, and reports the
// violation. The caller then destroys the stream.
void BeforeStreamDestroy(cudaStream_t stream);

// The destroy guard's entry. `destroy` is the real cudaStreamDestroy() of the
// caller's copy of the runtime.
GRAPHLEASE_EXPORT cudaError_t
GuardedStreamDestroy(cudaStream_t stream, cudaError_t (*destroy)(cudaStream_t));

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_LEASE_ENFORCEMENT_H_
