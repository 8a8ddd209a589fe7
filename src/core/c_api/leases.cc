// Leases, arenas and the process, for C.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <memory>
#include <utility>

#include "graphlease/runtime.h"
#include "graphlease/violation.h"
#include "src/base/deadline.h"
#include "src/base/status_macros.h"
#include "src/core/c_api/boundary.h"
#include "src/core/lease/stream_table.h"
#include "src/core/runtime/process.h"

namespace graphlease::internal {
namespace {

// Each device has a default stream under the one handle: that of `device`, or
// of the thread's device if it is negative.
absl::StatusOr<cuda::Context> ContextOf(cudaStream_t stream, int device) {
  GL_RETURN_IF_ERROR(StartProcess());
  return stream == cudaStreamLegacy && device >= 0
             ? cuda::Context::Start(device)
             : cuda::Context::Of(stream);
}

absl::StatusOr<LeaseOptions> Convert(const graphlease_lease_options* given) {
  if (given == nullptr) return LeaseOptions();
  GL_RETURN_IF_ERROR(CheckStruct(given, "options"));
  if (given->release_policy > GRAPHLEASE_RELEASE_ABORT)
    return absl::InvalidArgumentError("`release_policy` is unknown");
  LeaseOptions options = {
      .name = TextOf(given->name),
      .release_policy = static_cast<ReleasePolicy>(given->release_policy)};
  if (given->device >= 0) options.device = given->device;
  if (given->on_drained != nullptr)
    options.on_drained = std::bind_front(given->on_drained, given->user_data);
  return options;
}

// `stream` is empty for one that the lease makes.
absl::Status Open(std::optional<cudaStream_t> stream,
                  const graphlease_lease_options* given,
                  graphlease_lease** result) {
  GL_RETURN_IF_ERROR(NotNull(static_cast<void*>(result), "lease"));
  *result = nullptr;
  GL_ASSIGN_OR_RETURN(LeaseOptions options, Convert(given));
  const int device = options.device.value_or(-1);
  auto lease = std::make_unique<graphlease_lease>();
  std::optional<cuda::ContextScope> scope;
  if (stream == cudaStreamLegacy) {
    GL_ASSIGN_OR_RETURN(lease->context, ContextOf(*stream, device));
    GL_RETURN_IF_ERROR(scope.emplace(lease->context).status());
  }
  GL_ASSIGN_OR_RETURN(lease->owned,
                      stream.has_value()
                          ? StreamLease::Borrow(*stream, std::move(options), {})
                          : StreamLease::Create(std::move(options), {}));
  lease->is_owner = true;
  lease->token = lease->owned.token();
  lease->stream = lease->owned.stream();
  GL_ASSIGN_OR_RETURN(lease->context, ContextOf(lease->stream, device));
  *result = lease.release();
  return absl::OkStatus();
}

absl::StatusOr<std::chrono::nanoseconds> TimeoutOf(double seconds) {
  if (std::isnan(seconds))
    return absl::InvalidArgumentError("the timeout is NaN");
  const std::chrono::duration<double> timeout(seconds);
  if (seconds < 0 || timeout >= std::chrono::nanoseconds::max())
    return std::chrono::nanoseconds::max();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(timeout);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

graphlease_status* graphlease_lease_borrow(
    cudaStream_t stream, const graphlease_lease_options* options,
    graphlease_lease** lease) {
  return Answer([&] { return Open(stream, options, lease); });
}

graphlease_status* graphlease_lease_create(
    const graphlease_lease_options* options, graphlease_lease** lease) {
  return Answer([&] { return Open(std::nullopt, options, lease); });
}

graphlease_status* graphlease_lease_find(cudaStream_t stream,
                                         graphlease_lease** lease) {
  return Answer([&]() -> absl::Status {
    GL_RETURN_IF_ERROR(NotNull(static_cast<void*>(lease), "lease"));
    *lease = nullptr;
    GL_ASSIGN_OR_RETURN(LeaseToken token, LeaseToken::Find(stream));
    GL_ASSIGN_OR_RETURN(const cuda::Context context, ContextOf(stream, -1));
    *lease = new graphlease_lease{std::move(token), stream, context};
    return absl::OkStatus();
  });
}

cudaStream_t graphlease_lease_stream(const graphlease_lease* lease) {
  if (lease == nullptr) return nullptr;
  if (lease->is_owner) return lease->owned.stream();
  return lease->token.valid() ? lease->stream : nullptr;
}

graphlease_status* graphlease_lease_release(graphlease_lease* lease,
                                            double timeout_seconds) {
  return Answer([&]() -> absl::Status {
    GL_RETURN_IF_ERROR(NotNull(lease, "lease"));
    if (!lease->is_owner)
      return absl::FailedPreconditionError(
          "a lease that was found is released by its owner");
    GL_ASSIGN_OR_RETURN(const auto timeout, TimeoutOf(timeout_seconds));
    return lease->owned.Release(timeout, {});
  });
}

graphlease_status* graphlease_lease_drain_stream(graphlease_lease* lease,
                                                 double timeout_seconds) {
  return Answer([&]() -> absl::Status {
    GL_RETURN_IF_ERROR(NotNull(lease, "lease"));
    GL_ASSIGN_OR_RETURN(const auto timeout, TimeoutOf(timeout_seconds));
    return DrainLeasesOn(lease->stream, lease->context, DeadlineAfter(timeout));
  });
}

void graphlease_lease_free(graphlease_lease* lease) { delete lease; }

graphlease_status* graphlease_stream_device(cudaStream_t stream,
                                            int default_device, int* device) {
  return Answer([&]() -> absl::Status {
    GL_RETURN_IF_ERROR(NotNull(device, "device"));
    GL_ASSIGN_OR_RETURN(const cuda::Context context,
                        ContextOf(stream, default_device));
    GL_ASSIGN_OR_RETURN(const auto traits, context.QueryDevice());
    *device = traits.ordinal;
    return absl::OkStatus();
  });
}

graphlease_status* graphlease_arena_create(
    const graphlease_lease* lease, const graphlease_arena_options* options,
    graphlease_arena** arena) {
  return Answer([&]() -> absl::Status {
    GL_RETURN_IF_ERROR(NotNull(static_cast<void*>(arena), "arena"));
    *arena = nullptr;
    GL_RETURN_IF_ERROR(NotNull(lease, "lease"));
    ArenaOptions converted;
    if (options != nullptr) {
      GL_RETURN_IF_ERROR(CheckStruct(options, "options"));
      converted = {TextOf(options->name), options->limit_bytes};
    }
    GL_ASSIGN_OR_RETURN(Arena made,
                        Arena::Create(lease->token, std::move(converted), {}));
    *arena = new graphlease_arena{std::move(made)};
    return absl::OkStatus();
  });
}

graphlease_status* graphlease_arena_trim(graphlease_arena* arena) {
  return Answer([&] {
    return arena == nullptr ? NotNull(arena, "arena") : arena->arena.Trim();
  });
}

graphlease_status* graphlease_arena_get_stats(const graphlease_arena* arena,
                                              graphlease_arena_stats* stats,
                                              size_t size) {
  return Answer([&]() -> absl::Status {
    GL_RETURN_IF_ERROR(NotNull(arena, "arena"));
    GL_RETURN_IF_ERROR(NotNull(stats, "stats"));
    GL_RETURN_IF_ERROR(CheckSize(size, sizeof(*stats), "stats"));
    const ArenaStats now = arena->arena.stats();
    *stats = {now.mapped_bytes, now.needed_bytes, now.peak_bytes,
              now.granule_bytes};
    return absl::OkStatus();
  });
}

void graphlease_arena_free(graphlease_arena* arena) { delete arena; }

graphlease_status* graphlease_set_violation_handler(
    graphlease_violation_handler handler, void* user_data) {
  return Answer([&] {
    ViolationHandler converted;
    if (handler != nullptr) {
      converted = [=](const Violation& violation) {
        handler(user_data, violation.stream, violation.message.c_str());
      };
    }
    SetViolationHandler(std::move(converted));
    return absl::OkStatus();
  });
}

int64_t graphlease_violation_count() { return ViolationCount(); }

graphlease_status* graphlease_shutdown() {
  return Answer([] { return Shutdown(); });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace graphlease::internal
