#include "src/core/lease/stream_table.h"

#include <mutex>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/errors.h"
#include "src/core/runtime/process.h"

namespace graphlease::internal {
namespace {

// Keeps two threads from each making a record for one stream.
constinit std::mutex new_record_mutex;

// Asking for the id breaks a capture of that stream, and asking for the legacy
// stream's breaks every capture of a blocking stream.
std::optional<StreamId> IdOf(cudaStream_t stream,
                             const cuda::Context& context) {
  if (stream == cudaStreamLegacy) return std::nullopt;
  const cuda::ContextScope scope(context);
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  StreamId id = 0;
  if (GL_CUDA(cudaStreamIsCapturing, stream, &capture).ok() &&
      capture == cudaStreamCaptureStatusNone &&
      GL_CUDA(cudaStreamGetId, stream, &id).ok()) {
    return id;
  }
  return std::nullopt;
}

// Needs the lock, which keeps our own recordings off the stream meanwhile.
bool HandleWasRecycled(const StreamRecord& record) {
  if (!record.context.exists()) return true;
  if (!record.id.has_value()) return false;
  const std::optional<StreamId> id = IdOf(record.stream, record.context);
  return id.has_value() && id != record.id;
}

// In any context, if none is given.
std::shared_ptr<StreamRecord> FindRecord(cudaStream_t stream,
                                         const cuda::Context* context) {
  const auto lease = FindRegistered(Rank::kLease, [&](const Holder& holder) {
    const StreamRecord& record = *static_cast<const Lease&>(holder).record();
    return record.stream == stream && !record.destroyed &&
           (context == nullptr || record.context == *context);
  });
  return lease == nullptr ? nullptr : static_cast<Lease&>(*lease).record();
}

absl::Status CheckDevice(const DeviceTraits& device,
                         const LeaseOptions& options) {
  if (options.device.value_or(device.ordinal) == device.ordinal) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("the stream belongs to device ", device.ordinal,
                   ", but LeaseOptions::device is ", *options.device));
}

// Needs the lock, unless no other thread can know the record yet.
absl::StatusOr<std::shared_ptr<Lease>> AddLease(
    const std::shared_ptr<StreamRecord>& record, LeaseOptions& options,
    std::source_location where) {
  GL_RETURN_IF_ERROR(CheckDevice(record->device, options));
  auto lease = std::make_shared<Lease>(record, std::move(options), where);
  record->leases.push_back(lease.get());
  try {
    Register(lease);
  } catch (...) {
    record->leases.pop_back();
    throw;
  }
  return lease;
}

}  // namespace

std::shared_ptr<StreamRecord> FindRecordByHandle(cudaStream_t stream) {
  std::shared_ptr<StreamRecord> record = FindRecord(stream, nullptr);
  if (record == nullptr || stream != cudaStreamLegacy) return record;
  // Each context has a legacy stream of its own under the one handle.
  const absl::StatusOr<cuda::Context> current = cuda::Context::Of(stream);
  return current.ok() ? FindRecord(stream, &*current) : nullptr;
}

bool VisitRecord(
    cudaStream_t stream,
    absl::FunctionRef<void(const std::shared_ptr<StreamRecord>&)> visit) {
  while (const std::shared_ptr<StreamRecord> record =
             FindRecordByHandle(stream)) {
    const StreamLock lock(*record);
    if (record->leases.empty() || record->destroyed) continue;
    if (!HandleWasRecycled(*record)) {
      visit(record);
      return true;
    }
    record->destroyed = true;
  }
  return false;
}

absl::StatusOr<std::shared_ptr<Lease>> OpenLease(cudaStream_t stream,
                                                 cuda::Stream owned,
                                                 LeaseOptions options,
                                                 std::source_location where) {
  for (;;) {
    absl::StatusOr<std::shared_ptr<Lease>> joined;
    const auto join = [&](const std::shared_ptr<StreamRecord>& record) {
      // A stream just made has no leases: these are a dead one's, with no id.
      if (owned.get() != nullptr) {
        record->destroyed = true;
      } else {
        joined = AddLease(record, options, where);
      }
    };
    if (VisitRecord(stream, join) && owned.get() == nullptr) return joined;

    const std::lock_guard lock(new_record_mutex);
    if (FindRecordByHandle(stream) != nullptr) continue;
    GL_ASSIGN_OR_RETURN(const cuda::Context context, cuda::Context::Of(stream));
    GL_ASSIGN_OR_RETURN(const DeviceTraits device, context.QueryDevice());
    const std::shared_ptr<StreamRecord> record(
        new StreamRecord{.stream = stream,
                         .context = context,
                         .device = device,
                         .id = IdOf(stream, context),
                         .owned = std::move(owned)});
    return AddLease(record, options, where);
  }
}

Leases LeasesOf(const StreamRecord& record) {
  Leases leases;
  for (Lease* lease : record.leases)
    leases.push_back(lease->shared_from_this());
  return leases;
}

absl::Status DrainLeasesOn(cudaStream_t stream, const cuda::Context& context,
                           Deadline deadline) {
  GL_RETURN_IF_ERROR(StreamLock::CheckAvailable());
  const std::shared_ptr<StreamRecord> record = FindRecord(stream, &context);
  if (record == nullptr) return absl::OkStatus();
  Leases leases;
  {
    const StreamLock lock(*record, nullptr, deadline);
    if (!lock.held()) {
      return absl::DeadlineExceededError(
          "a session on the stream is still in a call");
    }
    leases = LeasesOf(*record);
  }
  absl::Status status;
  for (const auto& lease : leases) status.Update(lease->DrainHolders(deadline));
  return status;
}

}  // namespace graphlease::internal
