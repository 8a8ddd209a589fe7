// What a graph of the caller's own needs. We cannot know when such a graph
// runs, so that belongs to the graph: once CUDA says that the graph and its
// launches are gone, a later call of this library frees it.

#ifndef GRAPHLEASE_SRC_CORE_LEASE_CALLERS_GRAPH_H_
#define GRAPHLEASE_SRC_CORE_LEASE_CALLERS_GRAPH_H_

#include <cuda_runtime_api.h>

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/internal/export.h"
#include "graphlease/stream_lease.h"
#include "src/core/runtime/process.h"

namespace graphlease::internal {

// `owned` retires with `graph` and its executables, or at once after a failure.
absl::Status GiveToGraph(cudaGraph_t graph, std::unique_ptr<Retiree> owned);

using Keepsake = std::shared_ptr<const void>;

// If the caller is capturing the token's stream, gives its graph what `make`
// returns. The shared library that holds `code` stays loaded for as long, since
// it has the keepsake's destructor and may have the graph's kernels. `make`
// runs under the stream's lock. Does nothing once the lease takes no work.
GRAPHLEASE_EXPORT absl::Status KeepWithCallersGraph(
    const LeaseToken& token, const void* code,
    absl::FunctionRef<absl::StatusOr<Keepsake>()> make);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_LEASE_CALLERS_GRAPH_H_
