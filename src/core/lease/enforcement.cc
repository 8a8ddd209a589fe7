#include "src/core/lease/enforcement.h"

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graphlease/violation.h"
#include "src/base/messages.h"
#include "src/core/cuda/process_phase.h"
#include "src/core/lease/lease.h"
#include "src/core/lease/stream_record.h"
#include "src/core/lease/stream_table.h"
#include "src/core/runtime/process.h"

namespace graphlease::internal {
namespace {

constinit std::atomic<int64_t> violation_count = 0;
constinit std::mutex handler_mutex;
// Null for the default. A pointer, so that no destructor runs at exit.
constinit ViolationHandler* installed_handler = nullptr;
constinit std::atomic<ViolationObserver> installed_observer = nullptr;

// The stream whose violation this thread is handling.
constinit thread_local cudaStream_t stream_being_destroyed = nullptr;

Violation DescribeViolation(cudaStream_t stream, const Leases& leases) {
  Violation violation{.stream = stream};
  violation.message = absl::StrCat(
      "stream 0x", absl::Hex(reinterpret_cast<uintptr_t>(stream)),
      " was destroyed before its lease was released. It was held by:");
  for (const auto& lease : leases) {
    violation.holders.push_back(lease->name());
    absl::StrAppend(&violation.message, "\n  ", lease->name());
    for (const auto& holder : lease->holders()) {
      violation.holders.push_back(holder->name());
      absl::StrAppend(&violation.message, "\n    ", holder->name());
    }
  }
  absl::StrAppend(&violation.message,
                  "\nThese were drained and closed first. Call "
                  "StreamLease::Release() before cudaStreamDestroy().");
  return violation;
}

void Report(const Violation& violation) {
  if (const ViolationObserver observer = installed_observer)
    observer(violation);
  ViolationHandler handler;
  {
    const std::lock_guard lock(handler_mutex);
    if (installed_handler != nullptr) handler = *installed_handler;
  }
  if (handler) {
    handler(violation);
  } else {
    Warn(violation.message);
  }
}

void EndInViolation(cudaStream_t stream, const Leases& leases) {
  if (leases.empty()) return;
  ++violation_count;
  const Violation violation = DescribeViolation(stream, leases);
  for (const auto& lease : leases) {
    lease
        ->Release(Lease::Releaser::kViolation,
                  "ended when its stream was destroyed", kNoDeadline)
        .IgnoreError();
  }
  Report(violation);
}

// A body is destroying a leased stream and we cannot delay it. Nothing can be
// closed under that body's lock, so only keep all calls off the stream for now.
void EndAfterTheBody(cudaStream_t stream) {
  const std::shared_ptr<StreamRecord> record = FindRecordByHandle(stream);
  if (record == nullptr || record->destroyed.exchange(true)) return;
  StreamLock::WhenAvailable([record] {
    Leases leases;
    {
      const StreamLock lock(*record);
      leases = LeasesOf(*record);
    }
    EndInViolation(record->stream, leases);
  });
}

bool CanBeDestroyed(cudaStream_t stream) {
  return stream != nullptr && stream != cudaStreamLegacy &&
         stream != cudaStreamPerThread;
}

}  // namespace

void SetViolationObserver(ViolationObserver observer) {
  installed_observer = observer;
}

Holders OpenHolders() {
  Holders open;
  if (!cuda::ProcessIsRunning()) return open;
  for (const auto& lease : Registered(Rank::kLease)) {
    const Holders held = static_cast<const Lease&>(*lease).holders();
    open.push_back(lease);
    open.insert(open.end(), held.begin(), held.end());
  }
  return open;
}

void BeforeStreamDestroy(cudaStream_t stream) {
  if (!cuda::ProcessIsRunning() || !CanBeDestroyed(stream)) return;
  cudaStream_t outer = std::exchange(stream_being_destroyed, stream);
  const absl::Status status = NoThrow([&] {
    if (StreamLock::HeldByThisThread()) {
      EndAfterTheBody(stream);
      return absl::OkStatus();
    }
    Leases leases;
    VisitRecord(stream, [&](const auto& record) {
      record->destroyed = true;
      leases = LeasesOf(*record);
    });
    EndInViolation(stream, leases);
    return absl::OkStatus();
  });
  stream_being_destroyed = outer;
  if (!status.ok()) Warn("an exception cut short the report of a violation");
}

cudaError_t GuardedStreamDestroy(cudaStream_t stream,
                                 cudaError_t (*destroy)(cudaStream_t)) {
  if (!cuda::ProcessIsRunning() || !CanBeDestroyed(stream)) {
    return destroy(stream);
  }
  // A drained callback may destroy the stream too, which must happen only once.
  if (stream == stream_being_destroyed) return cudaSuccess;
  if (StreamLock::HeldByThisThread()) {
    if (FindRecordByHandle(stream) == nullptr) return destroy(stream);
    const absl::Status put_off = NoThrow([&] {
      StreamLock::WhenAvailable([=] { GuardedStreamDestroy(stream, destroy); });
      return absl::OkStatus();
    });
    if (put_off.ok()) return cudaSuccess;
  }
  BeforeStreamDestroy(stream);
  return destroy(stream);
}

}  // namespace graphlease::internal

namespace graphlease {

ViolationHandler SetViolationHandler(ViolationHandler handler) {
  const std::lock_guard lock(internal::handler_mutex);
  std::unique_ptr<ViolationHandler> slot(internal::installed_handler);
  if (slot == nullptr) slot = std::make_unique<ViolationHandler>();
  slot->swap(handler);
  internal::installed_handler = *slot ? slot.release() : nullptr;
  return handler;
}

int64_t ViolationCount() { return internal::violation_count; }

}  // namespace graphlease
