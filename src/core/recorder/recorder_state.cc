#include "src/core/recorder/recorder_state.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "src/base/messages.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/errors.h"
#include "src/core/graph/eager_step.h"
#include "src/core/graph/patch_site.h"

namespace graphlease::internal {
namespace {

bool HasBinding(const KernelArgument& argument) {
  return argument.binding != nullptr || !argument.fields.empty();
}

// A copy of a parameter struct, with each binding's address or value in place.
absl::StatusOr<std::vector<std::byte>> FillIn(const KernelArgument& argument,
                                              size_t index,
                                              BindingTable& bindings,
                                              BoundParameters& bound) {
  const auto* const data = static_cast<const std::byte*>(argument.data);
  std::vector<std::byte> bytes(data, data + argument.size);
  for (const BoundField& field : argument.fields) {
    if (field.at > bytes.size() || field.size > bytes.size() - field.at) {
      return absl::InvalidArgumentError(
          "Bind() was given a field outside the ParameterStruct. Name it as "
          "params->field");
    }
    const size_t bound_before = bound.size();
    GL_ASSIGN_OR_RETURN(const Binding::Value value,
                        bindings.Use(field.binding, index, bound));
    std::memcpy(&bytes[field.at], value.data(), field.size);
    if (bound.size() == bound_before) continue;
    bound.back().at = field.at;
    bound.back().size = field.size;
  }
  return bytes;
}

}  // namespace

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

absl::Status RecorderState::Launch(std::string_view name,
                                   const KernelHandle& kernel,
                                   const LaunchShape& shape,
                                   std::span<const KernelArgument> arguments) {
  FaultTrail* const trail = run_.fault_trail();
  if (trail != nullptr) GL_RETURN_IF_ERROR(trail->Mark(name, true, stream_));
  absl::Status status =
      std::ranges::any_of(arguments, HasBinding)
          ? LaunchBound(kernel, shape, arguments)
          : run_.launcher().Launch(kernel, shape, arguments, {}, stream_);
  if (trail != nullptr) status.Update(trail->Mark(name, false, stream_));
  return status;
}

absl::Status RecorderState::LaunchBound(
    const KernelHandle& kernel, const LaunchShape& shape,
    std::span<const KernelArgument> arguments) {
  constexpr size_t kUsualCount = 24;
  absl::InlinedVector<KernelArgument, kUsualCount> resolved(arguments.begin(),
                                                            arguments.end());
  absl::InlinedVector<Binding::Value, kUsualCount> values(arguments.size());
  BoundParameters bound;
  std::vector<std::vector<std::byte>> structs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].fields.empty()) {
      GL_ASSIGN_OR_RETURN(structs.emplace_back(),
                          FillIn(arguments[i], i, run_.bindings(), bound));
      resolved[i].data = structs.back().data();
    }
    if (arguments[i].binding == nullptr) continue;
    GL_ASSIGN_OR_RETURN(values[i],
                        run_.bindings().Use(*arguments[i].binding, i, bound));
    resolved[i].data = values[i].data();
  }
  return run_.launcher().Launch(kernel, shape, resolved, bound, stream_);
}

absl::Status RecorderState::InvokeInScope(const Branch& part) {
  ScratchCursor before = run_.scratch();
  ++scopes_;
  absl::Status status = NoThrow([&] { return part(*recorder_); });
  --scopes_;
  run_.scratch().Rewind(std::move(before));
  return status;
}

absl::Status RecorderState::RecordEvent(cudaEvent_t event) {
  if (!run_.is_captured()) return GL_CUDA(cudaEventRecord, event, stream_);
  NoteNodeOf(event);
  return GL_CUDA(cudaEventRecordWithFlags, event, stream_,
                 cudaEventRecordExternal);
}

absl::Status RecorderState::WaitEvent(cudaEvent_t event) {
  NoteNodeOf(event);
  return GL_CUDA(cudaStreamWaitEvent, stream_, event,
                 run_.is_captured() ? cudaEventWaitExternal : 0);
}

void RecorderState::NoteNodeOf(cudaEvent_t event) {
  if (RecordingWriter* writer = run_.writer())
    writer->recording().surroundings.NoteNodeOf(event);
}

absl::StatusOr<void*> RecorderState::Stage(const Binding& handle) {
  if ((is_branch_ || scopes_ > 0) && run_.bindings().NeedsTwin(handle)) {
    return absl::InvalidArgumentError(
        "Stage() cannot make a binding's copy inside Parallel(), If(), "
        "While() or ScratchScope(). Stage it before them");
  }
  return run_.bindings().Stage(handle, stream_);
}

absl::Status RecorderState::Eager(StepFunction function,
                                  const LastError& last_error,
                                  std::span<const KernelArgument> arguments) {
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
  for (const KernelArgument& argument : arguments) {
    uint64_t& plain = step.plain.emplace_back();
    if (argument.data != nullptr)
      std::memcpy(&plain, argument.data, argument.size);
    Binding::Value value = {};
    if (const Binding* const handle = argument.binding) {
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
