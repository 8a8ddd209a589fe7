// What happens when the library sees a stream about to be destroyed.

#ifndef GRAPHLEASE_SRC_CORE_LEASE_ENFORCEMENT_H_
#define GRAPHLEASE_SRC_CORE_LEASE_ENFORCEMENT_H_

#include <cuda_runtime_api.h>

#include "graphlease/internal/export.h"
#include "graphlease/violation.h"
#include "src/core/runtime/holder.h"

namespace graphlease::internal {

// For graphlease::testing. The observer hears of every violation, whichever
// handler the code under test has set.
using ViolationObserver = void (*)(const Violation& violation);
GRAPHLEASE_EXPORT void SetViolationObserver(ViolationObserver observer);
// Each lease that is not released, followed by its open sessions and arenas.
GRAPHLEASE_EXPORT Holders OpenHolders();

// If `stream` is leased: drains and closes all that is on it, and reports the
// violation. The caller then destroys the stream.
void BeforeStreamDestroy(cudaStream_t stream);

// The destroy guard's entry. `destroy` is the real cudaStreamDestroy() of the
// caller's copy of the runtime.
GRAPHLEASE_EXPORT cudaError_t
GuardedStreamDestroy(cudaStream_t stream, cudaError_t (*destroy)(cudaStream_t));

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_LEASE_ENFORCEMENT_H_
