// Finds the record of a stream by its handle. CUDA recycles handles, so a
// record whose stream was destroyed unseen is recognized here and passed over.
// Each function needs a live stream, and a thread that holds no StreamLock.

#ifndef GRAPHLEASE_SRC_CORE_LEASE_STREAM_TABLE_H_
#define GRAPHLEASE_SRC_CORE_LEASE_STREAM_TABLE_H_

#include <cuda_runtime_api.h>

#include <memory>
#include <source_location>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graphlease/stream_lease.h"
#include "src/core/cuda/handles.h"
#include "src/core/lease/lease.h"
#include "src/core/lease/stream_record.h"

namespace graphlease::internal {

// A record that has this handle and may or may not be this stream's. Never
// touches the stream, and may be called under a StreamLock.
std::shared_ptr<StreamRecord> FindRecordByHandle(cudaStream_t stream);

// Calls `visit` under the stream's lock and returns true, if it has a lease.
bool VisitRecord(
    cudaStream_t stream,
    absl::FunctionRef<void(const std::shared_ptr<StreamRecord>&)> visit);

// Adds a lease to the stream. `owned` is empty or owns `stream`.
absl::StatusOr<std::shared_ptr<Lease>> OpenLease(cudaStream_t stream,
                                                 cuda::Stream owned,
                                                 LeaseOptions options,
                                                 std::source_location where);

using Leases = std::vector<std::shared_ptr<Lease>>;

// Needs the stream's lock.
Leases LeasesOf(const StreamRecord& record);

// Waits for the work of every lease on the stream, and leaves them open. It
// makes no call on the stream.
absl::Status DrainLeasesOn(cudaStream_t stream, const cuda::Context& context,
                           Deadline deadline);

}  // namespace graphlease::internal

#endif  // GRAPHLEASE_SRC_CORE_LEASE_STREAM_TABLE_H_
