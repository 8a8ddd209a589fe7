#include "src/core/recorder/recorder_state.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/graph/eager_step.h"
#include "src/core/graph/patch_site.h"

namespace graphlease::internal {

absl::Status RecorderState::InvokeBody(const Call& call) {
  Recorder recorder(this);
  recorder_ = &recorder;
  absl::Status status = NoThrow([&] { return call.Invoke(recorder); });
  recorder_ = nullptr;
  return status;
}

absl::Status RecorderState::InvokeBranch(const Branch& branch,
                                         BranchResources& resources,
                                         cudaStream_t stream) {
  RecorderState inner(run_, resources, stream);
  inner.recorder_ = recorder_;
  inner.is_branch_ = true;
  recorder_->state_ = &inner;
  absl::Status status = NoThrow([&] { return branch(*recorder_); });
  recorder_->state_ = this;
  return status;
}

absl::Status RecorderState::Launch(std::string_view name, cudaKernel_t kernel,
                                   const LaunchShape& shape,
                                   std::span<const KernelArgument> arguments) {
  FaultTrail* const trail = run_.fault_trail();
  if (trail != nullptr) GL_RETURN_IF_ERROR(trail->Mark(name, true, stream_));
  absl::Status status =
      std::ranges::any_of(arguments, &KernelArgument::binding)
          ? LaunchBound(kernel, shape, arguments)
          : run_.launcher().Launch(kernel, shape, arguments, {}, stream_);
  if (trail != nullptr) status.Update(trail->Mark(name, false, stream_));
  return status;
}

absl::Status RecorderState::LaunchBound(
    cudaKernel_t kernel, const LaunchShape& shape,
    std::span<const KernelArgument> arguments) {
  constexpr size_t kUsualCount = 24;
  absl::InlinedVector<KernelArgument, kUsualCount> resolved(arguments.begin(),
                                                            arguments.end());
  absl::InlinedVector<Binding::Value, kUsualCount> values(arguments.size());
  BoundParameters bound;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].binding == nullptr) continue;
    GL_ASSIGN_OR_RETURN(values[i],
                        run_.bindings().Use(*arguments[i].binding, i, bound));
    resolved[i].data = values[i].data();
  }
  return run_.launcher().Launch(kernel, shape, resolved, bound, stream_);
}

absl::StatusOr<void*> RecorderState::Stage(const Binding& handle) {
  if (is_branch_ && run_.bindings().NeedsTwin(handle)) {
    return absl::InvalidArgumentError(
        "Stage() cannot make a binding's copy inside Parallel(), If() or "
        "While(). Stage it before them");
  }
  return run_.bindings().Stage(handle, stream_);
}

absl::Status RecorderState::Eager(StepFunction function,
                                  const LastError& last_error,
                                  std::span<const Binding* const> arguments) {
  if (is_branch_) {
    return absl::InvalidArgumentError(
        "Eager() cannot be nested in Parallel(), If() or While(), because it "
        "ends the graph. Move it outside");
  }
  if (run_.is_guest()) {
    return absl::FailedPreconditionError(
        "Eager() cannot be used while the caller captures the stream");
  }
  EagerStep step = {std::move(function), last_error};
  for (const Binding* handle : arguments) {
    Binding::Value value = {};
    if (handle != nullptr) {
      GL_ASSIGN_OR_RETURN(
          value, run_.bindings().Use(*handle, step.values.size(), step.bound));
    }
    step.values.push_back(value);
  }
  if (RecordingWriter* writer = run_.writer()) {
    return writer->AddStep(std::move(step));
  }
  return step.Run(stream_, run_.bindings().values());
}

}  // namespace graphlease::internal
