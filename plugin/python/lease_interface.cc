// Leases for the Python package, which calls these through ctypes. The two are
// shipped together, and nothing else may rely on them.
//
// Each function that returns an int returns an absl::StatusCode, and writes the
// status's text to `message`.

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graphlease/stream_lease.h"
#include "src/base/deadline.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/lease/stream_table.h"
#include "src/core/runtime/process.h"

namespace graphlease::plugin {

struct PythonLease {
  cudaStream_t stream = nullptr;
  cuda::Context context;
  StreamLease lease;
};

namespace {

template <typename Function>
int Call(char* message, size_t capacity, const Function& function) {
  const auto answer = [&](absl::StatusCode code, absl::string_view text) {
    std::snprintf(message, capacity, "%.*s", static_cast<int>(text.size()),
                  text.data());
    return static_cast<int>(code);
  };
  try {
    const absl::Status status = function();
    return answer(status.code(), status.message());
  } catch (const std::exception& error) {
    return answer(absl::StatusCode::kUnknown, error.what());
  }
}

// Each device has a default stream under the one handle: that of `device`, or
// of the thread's device if it is negative.
absl::StatusOr<cuda::Context> ContextOf(cudaStream_t stream, int device) {
  GL_RETURN_IF_ERROR(internal::StartProcess());
  return stream == cudaStreamLegacy && device >= 0
             ? cuda::Context::Start(device)
             : cuda::Context::Of(stream);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int GraphLeaseFindDevice(
    cudaStream_t stream, int device, int* found, char* message,
    size_t capacity) noexcept {
  return Call(message, capacity, [&]() -> absl::Status {
    GL_ASSIGN_OR_RETURN(const cuda::Context context, ContextOf(stream, device));
    GL_ASSIGN_OR_RETURN(const auto traits, context.QueryDevice());
    *found = traits.ordinal;
    return absl::OkStatus();
  });
}

extern "C" [[gnu::visibility("default")]] int GraphLeaseBorrow(
    cudaStream_t stream, int device, const char* name, PythonLease** made,
    char* message, size_t capacity) noexcept {
  return Call(message, capacity, [&]() -> absl::Status {
    auto held = std::make_unique<PythonLease>();
    held->stream = stream;
    GL_ASSIGN_OR_RETURN(held->context, ContextOf(stream, device));
    const cuda::ContextScope scope(held->context);
    GL_RETURN_IF_ERROR(scope.status());
    GL_ASSIGN_OR_RETURN(held->lease,
                        StreamLease::Borrow(stream, {.name = name}));
    *made = held.release();
    return absl::OkStatus();
  });
}

// Also waits for sessions that joined an older lease on the stream. It may be
// repeated after kDeadlineExceeded.
extern "C" [[gnu::visibility("default")]] int GraphLeaseRelease(
    PythonLease* held, double seconds, char* message,
    size_t capacity) noexcept {
  return Call(message, capacity, [&] {
    const auto timeout = std::chrono::duration_cast<std::chrono::nanoseconds>(
        std::chrono::duration<double>(seconds));
    const internal::Deadline deadline = internal::DeadlineAfter(timeout);
    GL_RETURN_IF_ERROR(held->lease.Release(timeout));
    return internal::DrainLeasesOn(held->stream, held->context, deadline);
  });
}

extern "C" [[gnu::visibility("default")]] void GraphLeaseFree(
    PythonLease* held) noexcept {
  delete held;
}

}  // namespace graphlease::plugin
