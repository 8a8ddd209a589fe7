// CUDA contexts, and scopes that change a thread's CUDA state and restore it.

#ifndef GRAPHLEASE_SRC_CORE_CUDA_CONTEXT_H_
#define GRAPHLEASE_SRC_CORE_CUDA_CONTEXT_H_

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/internal/export.h"
#include "src/core/cuda/device_traits.h"

namespace graphlease::cuda {

// One life of a context. cudaDeviceReset() keeps the handle but changes the id.
class GRAPHLEASE_EXPORT Context {
 public:
  Context() = default;

  // Safe on a stream that is being captured.
  static absl::StatusOr<Context> Of(cudaStream_t stream);
  // The context of `device`, or else the thread's, started if need be.
  static absl::StatusOr<Context> Start(std::optional<int> device);

  // Using a dead context's objects crashes or hangs, so check this first.
  bool alive() const;
  absl::Status CheckAlive() const;
  // Whether it is alive and this thread's, in one call of the driver.
  bool is_current() const;
  // Also true after a kernel fault, which leaves host memory of the context
  // readable.
  bool exists() const;

  absl::StatusOr<internal::DeviceTraits> QueryDevice() const;

  CUcontext handle() const { return handle_; }

  friend bool operator==(const Context&, const Context&) = default;

 private:
  static absl::StatusOr<Context> Identify(CUcontext handle);

  CUresult Probe() const;

  CUcontext handle_ = nullptr;
  unsigned long long id_ = 0;  // NOLINT(google-runtime-int): CUDA's type.
};

// Makes a context current. Unlike cudaSetDevice(), going back starts no context
// on a device that the thread never used.
class GRAPHLEASE_EXPORT ContextScope {
 public:
  explicit ContextScope(const Context& context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
  CUcontext previous_ = nullptr;
  bool switched_ = false;
};

// Sets the thread's capture mode. In relaxed mode, waiting and freeing break
// nobody's capture.
class GRAPHLEASE_EXPORT CaptureModeScope {
 public:
  explicit CaptureModeScope(
      cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed);
  CaptureModeScope(const CaptureModeScope&) = delete;
  CaptureModeScope& operator=(const CaptureModeScope&) = delete;
  ~CaptureModeScope();

 private:
  cudaStreamCaptureMode other_;
  bool exchanged_;
};

// Where to wait for or free a context's objects: from any thread, at any time.
class GRAPHLEASE_EXPORT TeardownScope {
 public:
  explicit TeardownScope(const Context& context);

  // If not, the objects must be abandoned.
  bool usable() const { return mode_.has_value(); }

 private:
  std::optional<ContextScope> context_;
  std::optional<CaptureModeScope> mode_;
};

// Gives `call` a second and third try. For calls that only fail by accident and
// whose failure would leak or leave a thread in the wrong state.
template <typename Call>
auto Insist(const Call& call) {
  auto result = call();
  for (int retry = 0; retry < 2 && result != decltype(result){}; ++retry) {
    result = call();
  }
  return result;
}

}  // namespace graphlease::cuda

#endif  // GRAPHLEASE_SRC_CORE_CUDA_CONTEXT_H_
