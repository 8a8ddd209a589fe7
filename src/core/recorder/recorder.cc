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
absl::Status Checked(internal::Lane& lane, const Queue& queue) {
  return lane.run().NoteFailure(NoThrow(queue));
}

}  // namespace

cudaStream_t Recorder::stream() const { return lane_->stream(); }

absl::StatusOr<void*> Recorder::ScratchBytes(size_t count,
                                             size_t element_bytes) {
  return NoThrow([&]() -> absl::StatusOr<void*> {
    return lane_->run().scratch().Take(count, element_bytes);
  });
}

absl::StatusOr<void*> Recorder::StageBytes(const internal::Binding& binding) {
  absl::StatusOr<void*> staged = NoThrow([&] { return lane_->Stage(binding); });
  lane_->run().NoteFailure(staged.status()).IgnoreError();
  return staged;
}

bool Recorder::BindingIsAligned(const internal::Binding& binding,
                                size_t bytes) {
  return lane_->run().bindings().IsAligned(binding, bytes);
}

absl::Status Recorder::LaunchKernel(
    std::string_view name, cudaError_t lookup, cudaKernel_t kernel,
    const LaunchShape& shape,
    std::span<const internal::KernelArgument> arguments) {
  return Checked(*lane_, [&] {
    const absl::Status status =
        lookup == cudaSuccess ? lane_->Launch(name, kernel, shape, arguments)
                              : cuda::ToStatus(lookup, "cudaGetKernel");
    if (status.ok()) return absl::OkStatus();
    return internal::About(absl::StrCat("kernel '", std::string(name), "'"),
                           status);
  });
}

absl::Status Recorder::RunInParallel(
    std::span<const internal::Branch> branches) {
  return Checked(*lane_,
                 [&] { return internal::RunInParallel(*lane_, branches); });
}

absl::Status Recorder::RunIf(const internal::DeviceFlag& flag,
                             const internal::Branch& then,
                             const internal::Branch& otherwise) {
  return Checked(*lane_, [&] {
    return internal::RunIf(*lane_, flag.binding(), then, otherwise);
  });
}

absl::Status Recorder::RunWhile(const internal::DeviceFlag& flag,
                                int64_t max_rounds,
                                const internal::Branch& round) {
  return Checked(*lane_, [&] {
    return internal::RunWhile(*lane_, flag.binding(), max_rounds, round);
  });
}

absl::Status Recorder::RunStep(
    internal::StepFunction step, const internal::LastError& last_error,
    std::span<const internal::Binding* const> bindings) {
  return Checked(*lane_, [&] {
    return lane_->Eager(std::move(step), last_error, bindings);
  });
}

namespace internal {

absl::StatusOr<void*> LibraryHandle(Recorder& recorder,
                                    const LibraryHandleKind& kind) {
  return NoThrow(
      [&] { return Lane::Of(recorder).equipment().LibraryHandle(kind); });
}

absl::StatusOr<void*> LibraryWorkspace(Recorder& recorder, size_t bytes) {
  const Lane& lane = Lane::Of(recorder);
  return NoThrow([&]() -> absl::StatusOr<void*> {
    return lane.run().scratch().Workspace(&lane.equipment(), bytes);
  });
}

const DeviceTraits& DeviceOf(const Recorder& recorder) {
  return Lane::Of(recorder).run().record().device;
}

}  // namespace internal

}  // namespace graphlease
