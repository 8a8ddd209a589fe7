#include "src/session/lane.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/session/eager_step.h"
#include "src/session/kernel_launch.h"
#include "src/session/patch_site.h"

namespace graphlease::internal {

absl::Status Lane::InvokeBody(const Call& call) {
  Recorder recorder(this);
  recorder_ = &recorder;
  absl::Status status = NoThrow([&] { return call.Invoke(recorder); });
  recorder_ = nullptr;
  return status;
}

absl::Status Lane::InvokeBranch(const Branch& branch, LaneEquipment& equipment,
                                cudaStream_t stream) {
  Lane inner(run_, equipment, stream);
  inner.recorder_ = recorder_;
  inner.is_branch_ = true;
  recorder_->lane_ = &inner;
  absl::Status status = NoThrow([&] { return branch(*recorder_); });
  recorder_->lane_ = this;
  return status;
}

absl::Status Lane::Launch(std::string_view name, cudaKernel_t kernel,
                          const LaunchShape& shape,
                          std::span<const KernelArgument> arguments) {
  FaultTrail* const trail = run_.fault_trail();
  if (trail != nullptr) GL_RETURN_IF_ERROR(trail->Mark(name, true, stream_));
  absl::Status status = std::ranges::any_of(arguments, &KernelArgument::binding)
                            ? LaunchBound(kernel, shape, arguments)
                            : LaunchPlain(kernel, shape, arguments);
  if (RecordingWriter* writer = run_.writer();
      status.ok() && writer != nullptr) {
    writer->segment().launches.push_back(
        {kernel, {shape.cluster.x, shape.cluster.y, shape.cluster.z}});
  }
  if (trail != nullptr) status.Update(trail->Mark(name, false, stream_));
  return status;
}

absl::Status Lane::LaunchPlain(cudaKernel_t kernel, const LaunchShape& shape,
                               std::span<const KernelArgument> arguments) {
  absl::InlinedVector<void*, 16> parameters;
  for (const KernelArgument& argument : arguments) {
    parameters.push_back(const_cast<void*>(argument.data));
  }
  return LaunchKernel(kernel, shape, parameters.data(), stream_,
                      run_.record().device);
}

absl::Status Lane::LaunchBound(cudaKernel_t kernel, const LaunchShape& shape,
                               std::span<const KernelArgument> arguments) {
  BoundKernel bound = {KernelLaunch(kernel, shape), {}};
  size_t index = 0;
  for (const KernelArgument& argument : arguments) {
    Binding::Value value = {};
    if (argument.binding != nullptr) {
      GL_ASSIGN_OR_RETURN(value, run_.bindings().Use(*argument.binding, index,
                                                     bound.parameters));
    }
    bound.launch.AddParameter(
        argument.binding != nullptr ? value.data() : argument.data,
        argument.size);
    ++index;
  }
  GL_RETURN_IF_ERROR(bound.launch.Launch(stream_, run_.record().device));
  if (run_.writer() == nullptr || bound.parameters.empty())
    return absl::OkStatus();
  return run_.writer()->AddSite(stream_, std::move(bound));
}

absl::StatusOr<void*> Lane::Stage(const Binding& handle) {
  if (is_branch_ && run_.bindings().NeedsTwin(handle)) {
    return absl::InvalidArgumentError(
        "Stage() cannot make a binding's copy inside Parallel(), If() or "
        "While(). Stage it before them");
  }
  return run_.bindings().Stage(handle, stream_);
}

absl::Status Lane::Eager(StepFunction function, const LastError& last_error,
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
