#include "graphlease/stream_lease.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/deadline.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/handles.h"
#include "src/core/lease/end_of_handle.h"
#include "src/core/lease/lease.h"
#include "src/core/lease/stream_table.h"
#include "src/core/runtime/process.h"

namespace graphlease {
namespace {

using internal::Lease;
using internal::NoThrow;

absl::Status CheckLeasable(cudaStream_t stream) {
  if (stream == nullptr) {
    return absl::InvalidArgumentError(
        "the stream is null. Pass a stream that you made, or cudaStreamLegacy "
        "for the default stream");
  }
  if (stream == cudaStreamPerThread) {
    return absl::InvalidArgumentError(
        "cudaStreamPerThread names a different stream on each thread, so it "
        "cannot be leased. Pass a stream that you made");
  }
  return absl::OkStatus();
}

absl::Status Start() {
  GL_RETURN_IF_ERROR(internal::StreamLock::CheckAvailable());
  GL_RETURN_IF_ERROR(internal::StartProcess());
  internal::Retiree::CloseAll();
  return absl::OkStatus();
}

absl::Status ReleaseInDestructor(Lease& lease) {
  return lease.Release(Lease::Releaser::kDestructor,
                       "released by its destructor", internal::kNoDeadline);
}

}  // namespace

absl::StatusOr<LeaseToken> LeaseToken::Find(cudaStream_t stream) {
  return NoThrow([&]() -> absl::StatusOr<LeaseToken> {
    GL_RETURN_IF_ERROR(CheckLeasable(stream));
    GL_RETURN_IF_ERROR(internal::StreamLock::CheckAvailable());
    LeaseToken token;
    internal::VisitRecord(stream, [&](const auto& record) {
      for (Lease* lease : record->leases) {
        if (token.lease_ == nullptr && lease->is_open()) token = lease->token();
      }
    });
    if (token.lease_ != nullptr) return token;
    return absl::NotFoundError(
        "the stream has no live lease. Take one with StreamLease::Borrow()");
  });
}

bool LeaseToken::valid() const {
  return lease_ != nullptr && lease_->is_open();
}

absl::StatusOr<StreamLease> StreamLease::Borrow(cudaStream_t stream,
                                                LeaseOptions options,
                                                std::source_location where) {
  return NoThrow([&]() -> absl::StatusOr<StreamLease> {
    GL_RETURN_IF_ERROR(CheckLeasable(stream));
    GL_RETURN_IF_ERROR(Start());
    StreamLease lease;
    GL_ASSIGN_OR_RETURN(
        lease.lease_,
        internal::OpenLease(stream, {}, std::move(options), where));
    return lease;
  });
}

absl::StatusOr<StreamLease> StreamLease::Create(LeaseOptions options,
                                                std::source_location where) {
  return NoThrow([&]() -> absl::StatusOr<StreamLease> {
    GL_RETURN_IF_ERROR(Start());
    GL_ASSIGN_OR_RETURN(const cuda::Context context,
                        cuda::Context::Start(options.device));
    GL_ASSIGN_OR_RETURN(cuda::Stream owned,
                        cuda::CreateNonBlockingStream(context));
    cudaStream_t stream = owned.get();
    StreamLease lease;
    GL_ASSIGN_OR_RETURN(lease.lease_,
                        internal::OpenLease(stream, std::move(owned),
                                            std::move(options), where));
    return lease;
  });
}

StreamLease& StreamLease::operator=(StreamLease&& other) noexcept {
  StreamLease taken(std::move(other));
  lease_.swap(taken.lease_);
  return *this;
}

StreamLease::~StreamLease() {
  internal::EndHandle(lease_, ReleaseInDestructor);
}

cudaStream_t StreamLease::stream() const {
  if (lease_ == nullptr || lease_->record()->destroyed) return nullptr;
  return lease_->record()->stream;
}

LeaseToken StreamLease::token() const {
  return lease_ == nullptr ? LeaseToken() : lease_->token();
}

absl::Status StreamLease::Release(std::source_location where) {
  return Release(std::chrono::nanoseconds::max(), where);
}

absl::Status StreamLease::Release(std::chrono::nanoseconds timeout,
                                  std::source_location where) {
  return NoThrow([&] {
    if (lease_ == nullptr) {
      return absl::FailedPreconditionError(
          "the StreamLease is empty: it was moved from or never made");
    }
    return lease_->Release(Lease::Releaser::kCaller,
                           absl::StrCat("released at ", internal::Where(where)),
                           internal::DeadlineAfter(timeout));
  });
}

}  // namespace graphlease
