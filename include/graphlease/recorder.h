#ifndef GRAPHLEASE_RECORDER_H_
#define GRAPHLEASE_RECORDER_H_

#if __cplusplus < 202002L
#include "graphlease/internal/needs_cxx20.h"
#endif

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/bindings.h"
#include "graphlease/internal/control_flow.h"
#include "graphlease/internal/export.h"
#include "graphlease/internal/kernel_arguments.h"
#include "graphlease/launch_shape.h"

namespace graphlease {
namespace internal {
class RecorderState;
struct RecorderAccess;
}  // namespace internal

// All that a body can reach. The session owns it, and it is valid only on the
// body's thread until the body returns. A call that fails to queue its work
// also fails the body, even if the body ignores the status.
class GRAPHLEASE_EXPORT Recorder {
 public:
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  // The stream for all of the body's work. It may differ from call to call, so
  // set library handles to it each time.
  cudaStream_t stream() const;

  // Whether the work goes into a graph, and does not run as it is queued. A
  // call that a graph cannot hold turns this false for the rest of the body.
  bool is_recording() const;

  // Uninitialized device memory, aligned to 256 bytes, valid only while this
  // call's work runs.
  template <typename T>
  absl::StatusOr<T*> Scratch(size_t count) {
    return Typed<T>(ScratchBytes(count, sizeof(T)));
  }

  // Calls `part` with this recorder. Later work gets the scratch that it took.
  // Stage a binding before the scope that needs it.
  template <typename Part>
  absl::Status ScratchScope(Part part) {
    return RunInScope(internal::Branch::Of(part));
  }

  // A checked launch on stream(). An argument may be a binding; the recorded
  // launch then follows its address or value.
  template <typename... Parameters, typename... Args>
  absl::Status Launch(std::string_view name, void (*kernel)(Parameters...),
                      const LaunchShape& shape, Args... args) {
    static_assert(sizeof...(Parameters) == sizeof...(Args),
                  "pass one argument for each parameter of the kernel");
    return LaunchWith(name, reinterpret_cast<const void*>(kernel), shape,
                      internal::KernelParameter<Parameters, Args>(args)...);
  }

  // The same for a kernel that was loaded at run time, from NVRTC or Triton.
  // Each argument must have the size of its parameter.
  template <typename... Args>
  absl::Status Launch(std::string_view name, cudaKernel_t kernel,
                      const LaunchShape& shape, const Args&... args) {
    return LaunchLoaded(name, {kernel, nullptr, false}, shape, args...);
  }
  template <typename... Args>
  absl::Status Launch(std::string_view name, cudaFunction_t function,
                      const LaunchShape& shape, const Args&... args) {
    return LaunchLoaded(name, {nullptr, function, false}, shape, args...);
  }

  // cudaEventRecord() and cudaStreamWaitEvent() on stream(), for an event that
  // is used outside the body. A replay does them at the same point.
  absl::Status RecordEvent(cudaEvent_t event);
  absl::Status WaitEvent(cudaEvent_t event);

  // A copy of a binding at an address that never changes, for library calls and
  // <<<...>>> launches. It is filled now, unless it is an Out, and copied back
  // after the body, unless it is an In. Later launches use the copy too. Stage
  // a binding before any branch that needs it. Staging pageable host memory
  // makes the call eager.
  template <typename T>
  absl::StatusOr<const T*> Stage(const In<T>& buffer) {
    return Typed<const T>(StageBytes(internal::BindingAccess::Of(buffer)));
  }
  template <typename T>
  absl::StatusOr<T*> Stage(const Out<T>& buffer) {
    return Typed<T>(StageBytes(internal::BindingAccess::Of(buffer)));
  }
  template <typename T>
  absl::StatusOr<T*> Stage(const InOut<T>& buffer) {
    return Typed<T>(StageBytes(internal::BindingAccess::Of(buffer)));
  }
  template <typename T>
  absl::StatusOr<const T*> Stage(const Scalar<T>& value) {
    return Typed<const T>(StageBytes(internal::BindingAccess::Of(value)));
  }

  // Whether a bound buffer starts at a multiple of `bytes`, a power of two up
  // to 256. After a yes, the graph is replayed only for addresses where that
  // holds.
  template <template <typename> class Handle, typename Element>
  bool IsAligned(const internal::BufferHandle<Handle, Element>& buffer,
                 size_t bytes) {
    return BindingIsAligned(internal::BindingAccess::Of(buffer), bytes);
  }

  // The parts below take branches: callables that get a Recorder& and return
  // absl::Status or nothing. They are called before the part returns, so they
  // may have captures. Inside one, stream() is the branch's own.

  // Runs the branches side by side, after earlier work and before later work.
  template <typename... Branches>
  absl::Status Parallel(Branches... branches) {
    const std::array<internal::Branch, sizeof...(Branches)> all = {
        internal::Branch::Of(branches)...};
    return RunInParallel(all);
  }

  // Runs `then` if `flag` is not zero by the time the stream gets here, and
  // else `otherwise`. `flag` points at one integer or bool on the device, or is
  // a binding of such. An eager call waits for the stream in order to read it.
  template <typename Then>
  absl::Status If(const internal::DeviceFlag& flag, Then then) {
    return RunIf(flag, internal::Branch::Of(then), {});
  }
  template <typename Then, typename Otherwise>
  absl::Status If(const internal::DeviceFlag& flag, Then then,
                  Otherwise otherwise) {
    return RunIf(flag, internal::Branch::Of(then),
                 internal::Branch::Of(otherwise));
  }

  // Repeats `round` while `flag` is not zero, and at most `max_rounds` times,
  // so that a drain always ends. Every round has the same scratch.
  template <typename Round>
  absl::Status While(const internal::DeviceFlag& flag, int64_t max_rounds,
                     Round round) {
    return RunWhile(flag, max_rounds, internal::Branch::Of(round));
  }

  // For work that cannot be captured. Ends the graph here and starts another,
  // and calls step(stream, args...) between the two at every run. The step
  // keeps copies of `args`, and gets each binding as its current pointer or
  // value. Not allowed in a branch.
  template <typename Step, typename... Args>
  absl::Status Eager(Step step, Args... args) {
    const std::array<internal::KernelArgument, sizeof...(Args)> arguments = {
        internal::StepArgument(args)...};
    return RunStep(std::make_shared<internal::OwningStep<Step, Args...>>(
                       std::move(step), args...),
                   {cudaPeekAtLastError, cudaGetLastError}, arguments);
  }

 private:
  friend class internal::RecorderState;
  friend struct internal::RecorderAccess;

  explicit Recorder(internal::RecorderState* state) : state_(state) {}

  template <typename T>
  static absl::StatusOr<T*> Typed(const absl::StatusOr<void*>& memory) {
    if (!memory.ok()) return memory.status();
    return static_cast<T*>(*memory);
  }

  // Inline because only the caller's copy of the CUDA runtime knows its kernel.
  template <typename... Parameters>
  absl::Status LaunchWith(std::string_view name, const void* function,
                          const LaunchShape& shape,
                          const Parameters&... parameters) {
    cudaKernel_t kernel = nullptr;
    const cudaError_t lookup = cudaGetKernel(&kernel, function);
    if (lookup != cudaSuccess) cudaGetLastError();
    const std::array<internal::KernelArgument, sizeof...(Parameters)>
        arguments = {parameters.Get()...};
    return LaunchKernel(name, lookup, {kernel}, shape, arguments);
  }

  template <typename... Args>
  absl::Status LaunchLoaded(std::string_view name,
                            const internal::KernelHandle& kernel,
                            const LaunchShape& shape, const Args&... args) {
    return [&](const auto&... parameters) {
      const std::array<internal::KernelArgument, sizeof...(Args)> arguments = {
          parameters.Get()...};
      return LaunchKernel(name, cudaSuccess, kernel, shape, arguments);
    }(internal::KernelParameter<typename internal::ParameterFor<Args>::Type,
                                Args>(args)...);
  }

  absl::StatusOr<void*> ScratchBytes(size_t count, size_t element_bytes);
  absl::StatusOr<void*> StageBytes(const internal::Binding& binding);
  bool BindingIsAligned(const internal::Binding& binding, size_t bytes);
  absl::Status LaunchKernel(
      std::string_view name, cudaError_t lookup,
      const internal::KernelHandle& kernel, const LaunchShape& shape,
      std::span<const internal::KernelArgument> arguments);

  absl::Status RunInScope(const internal::Branch& part);
  absl::Status RunInParallel(std::span<const internal::Branch> branches);
  absl::Status RunIf(const internal::DeviceFlag& flag,
                     const internal::Branch& then,
                     const internal::Branch& otherwise);
  absl::Status RunWhile(const internal::DeviceFlag& flag, int64_t max_rounds,
                        const internal::Branch& round);
  absl::Status RunStep(internal::StepFunction step,
                       const internal::LastError& last_error,
                       std::span<const internal::KernelArgument> arguments);

  internal::RecorderState* state_;
};

}  // namespace graphlease

#endif  // GRAPHLEASE_RECORDER_H_
