// Owning CUDA handles that are safe to drop at any time: they break nobody's
// capture, and are abandoned once their context or the process is ending.

#ifndef GRAPHLEASE_SRC_CORE_CUDA_HANDLES_H_
#define GRAPHLEASE_SRC_CORE_CUDA_HANDLES_H_

#include <cuda_runtime_api.h>

#include <utility>

#include "absl/status/statusor.h"
#include "graphlease/internal/export.h"
#include "src/base/deadline.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/errors.h"

namespace graphlease::cuda {

template <typename Handle, cudaError_t (*kDestroy)(Handle)>
class Owned {
 public:
  Owned() = default;
  Owned(const Context& context, Handle handle)
      : context_(context), handle_(handle) {}
  Owned(Owned&& other) noexcept
      : context_(other.context_), handle_(other.release()) {}
  Owned& operator=(Owned&& other) noexcept {
    Owned taken(std::move(other));
    std::swap(context_, taken.context_);
    std::swap(handle_, taken.handle_);
    return *this;
  }
  ~Owned() {
    if (handle_ == nullptr) return;
    const TeardownScope scope(context_);
    if (!scope.usable()) return;
    if (const cudaError_t error = kDestroy(handle_); error != cudaSuccess) {
      ClearLastError(error);
    }
  }

  Handle get() const { return handle_; }
  Handle release() { return std::exchange(handle_, nullptr); }
  const Context& context() const { return context_; }

 private:
  Context context_;
  Handle handle_ = nullptr;
};

using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
using Stream = Owned<cudaStream_t, cudaStreamDestroy>;

GRAPHLEASE_EXPORT absl::StatusOr<Event> CreateEvent(const Context& context);
GRAPHLEASE_EXPORT absl::StatusOr<Stream> CreateNonBlockingStream(
    const Context& context);

// Safe after the stream that recorded `event` was destroyed.
GRAPHLEASE_EXPORT absl::Status Wait(const Event& event,
                                    internal::Deadline deadline);

}  // namespace graphlease::cuda

#endif  // GRAPHLEASE_SRC_CORE_CUDA_HANDLES_H_
