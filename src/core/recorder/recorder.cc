#include "graphlease/recorder.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"
#include "src/core/recorder/conditional.h"
#include "src/core/recorder/library_support.h"
#include "src/core/recorder/parallel.h"
#include "src/core/recorder/recorder_state.h"

namespace graphlease {

using internal::NoThrow;

namespace {

// For calls that queue work: if one fails, so does the body.
template <typename Queue>
absl::Status Checked(internal::RecorderState& state, const Queue& queue) {
  return state.run().NoteFailure(NoThrow(queue));
}

}  // namespace

cudaStream_t Recorder::stream() const { return state_->stream(); }

bool Recorder::is_recording() const { return state_->run().is_captured(); }

absl::Status Recorder::RecordEvent(cudaEvent_t event) {
  return Checked(*state_, [&] { return state_->RecordEvent(event); });
}

absl::Status Recorder::WaitEvent(cudaEvent_t event) {
  return Checked(*state_, [&] { return state_->WaitEvent(event); });
}

absl::Status Recorder::RunInScope(const internal::Branch& part) {
  return Checked(*state_, [&] { return state_->InvokeInScope(part); });
}

absl::StatusOr<void*> Recorder::ScratchBytes(size_t count,
                                             size_t element_bytes) {
  return NoThrow([&]() -> absl::StatusOr<void*> {
    return state_->run().scratch().Take(count, element_bytes);
  });
}

absl::StatusOr<void*> Recorder::StageBytes(const internal::Binding& binding) {
  absl::StatusOr<void*> staged =
      NoThrow([&] { return state_->Stage(binding); });
  state_->run().NoteFailure(staged.status()).IgnoreError();
  return staged;
}

bool Recorder::BindingIsAligned(const internal::Binding& binding,
                                size_t bytes) {
  return state_->run().bindings().IsAligned(binding, bytes);
}

absl::Status Recorder::LaunchKernel(
    std::string_view name, cudaError_t lookup,
    const internal::KernelHandle& kernel, const LaunchShape& shape,
    std::span<const internal::KernelArgument> arguments) {
  return Checked(*state_, [&] {
    const absl::Status status =
        lookup == cudaSuccess ? state_->Launch(name, kernel, shape, arguments)
                              : cuda::ToStatus(lookup, "cudaGetKernel");
    if (status.ok()) return absl::OkStatus();
    return internal::About(absl::StrCat("kernel '", std::string(name), "'"),
                           status);
  });
}

absl::Status Recorder::RunInParallel(
    std::span<const internal::Branch> branches) {
  return Checked(*state_,
                 [&] { return internal::RunInParallel(*state_, branches); });
}

absl::Status Recorder::RunIf(const internal::DeviceFlag& flag,
                             const internal::Branch& then,
                             const internal::Branch& otherwise) {
  return Checked(*state_, [&] {
    return internal::RunIf(*state_, flag.binding(), then, otherwise);
  });
}

absl::Status Recorder::RunWhile(const internal::DeviceFlag& flag,
                                int64_t max_rounds,
                                const internal::Branch& round) {
  return Checked(*state_, [&] {
    return internal::RunWhile(*state_, flag.binding(), max_rounds, round);
  });
}

absl::Status Recorder::RunStep(
    internal::StepFunction step, const internal::LastError& last_error,
    std::span<const internal::KernelArgument> arguments) {
  return Checked(*state_, [&] {
    return state_->Eager(std::move(step), last_error, arguments);
  });
}

namespace internal {

absl::StatusOr<void*> LibraryHandle(Recorder& recorder,
                                    const LibraryHandleKind& kind) {
  return NoThrow([&] {
    return RecorderState::Of(recorder).resources().LibraryHandle(kind);
  });
}

absl::StatusOr<void*> LibraryWorkspace(Recorder& recorder, size_t bytes) {
  const RecorderState& state = RecorderState::Of(recorder);
  return NoThrow([&]() -> absl::StatusOr<void*> {
    return state.run().scratch().Workspace(&state.resources(), bytes);
  });
}

const DeviceTraits& DeviceOf(const Recorder& recorder) {
  return RecorderState::Of(recorder).run().record().device;
}

}  // namespace internal

}  // namespace graphlease
