#include "graphlease/recorder.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/cuda/errors.h"
#include "src/session/lane.h"
#include "src/session/library_support.h"

namespace graphlease {

using internal::NoThrow;

cudaStream_t Recorder::stream() const { return lane_->stream(); }

absl::StatusOr<void*> Recorder::ScratchBytes(size_t count,
                                             size_t element_bytes) {
  return NoThrow([&]() -> absl::StatusOr<void*> {
    return lane_->run().Scratch(count, element_bytes);
  });
}

absl::StatusOr<void*> Recorder::StageBytes(const internal::Binding& binding) {
  absl::StatusOr<void*> staged =
      NoThrow([&] { return lane_->run().Stage(binding, stream()); });
  lane_->run().NoteFailure(staged.status()).IgnoreError();
  return staged;
}

bool Recorder::BindingIsAligned(const internal::Binding& binding,
                                size_t bytes) {
  return lane_->run().IsAligned(binding, bytes);
}

absl::Status Recorder::LaunchKernel(
    std::string_view name, cudaError_t lookup, cudaKernel_t kernel,
    const LaunchShape& shape,
    std::span<const internal::KernelArgument> arguments) {
  return lane_->run().NoteFailure(NoThrow([&] {
    const absl::Status status = lookup == cudaSuccess
                                    ? lane_->Launch(kernel, shape, arguments)
                                    : cuda::ToStatus(lookup, "cudaGetKernel");
    if (status.ok()) return status;
    return internal::About(absl::StrCat("kernel '", std::string(name), "'"),
                           status);
  }));
}

namespace internal {

absl::StatusOr<void*> LibraryHandle(Recorder& recorder,
                                    const LibraryHandleKind& kind) {
  return NoThrow(
      [&] { return Lane::Of(recorder).equipment().LibraryHandle(kind); });
}

absl::StatusOr<void*> LibraryWorkspace(Recorder& recorder, size_t bytes) {
  return NoThrow([&] { return Lane::Of(recorder).Workspace(bytes); });
}

const DeviceTraits& DeviceOf(const Recorder& recorder) {
  return Lane::Of(recorder).run().record().device;
}

}  // namespace internal

}  // namespace graphlease
