// What a body can do, for C.

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/c_api/boundary.h"
#include "src/core/recorder/recorder_state.h"

namespace graphlease::internal {

struct RecorderAccess {
  static constexpr auto kLaunch = &Recorder::LaunchKernel;
  static constexpr auto kStage = &Recorder::StageBytes;
  static constexpr auto kRunStep = &Recorder::RunStep;
};

namespace {

// For calls that queue work: if one fails, so does the body.
template <typename Queue>
graphlease_status* Queued(graphlease_recorder* handle, const Queue& queue) {
  return Answer([&]() -> absl::Status {
    GL_RETURN_IF_ERROR(NotNull(handle, "recorder"));
    Recorder& recorder = handle->recorder;
    return RecorderState::Of(recorder).run().NoteFailure(
        NoThrow([&]() -> absl::Status { return queue(recorder); }));
  });
}

absl::StatusOr<Binding> BindingAt(const graphlease_recorder& handle,
                                  size_t slot, size_t offset) {
  if (slot >= handle.bindings.size()) {
    return absl::InvalidArgumentError(absl::StrCat("there is no binding ", slot,
                                                   ": the call has ",
                                                   handle.bindings.size()));
  }
  Binding binding = ToBinding(handle.bindings[slot], slot);
  if (offset > (binding.kind == BindingKind::kScalar ? 0 : binding.bytes)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the offset ", offset, " is outside binding ", slot));
  }
  binding.offset = offset;
  binding.bytes -= offset;
  return binding;
}

size_t ParameterSizeOf(const Binding& binding) {
  return binding.kind == BindingKind::kScalar ? binding.bytes : sizeof(void*);
}

dim3 ToDim3(const unsigned (&extents)[3]) {
  return {extents[0], extents[1], extents[2]};
}

absl::Status LaunchKernel(const graphlease_recorder& handle,
                          const graphlease_launch* launch) {
  GL_RETURN_IF_ERROR(CheckStruct(launch, "launch"));
  if ((launch->kernel == nullptr) == (launch->function == nullptr))
    return absl::InvalidArgumentError("set one of `kernel` and `function`");
  const size_t count = launch->argument_count;
  if (count > 0) GL_RETURN_IF_ERROR(NotNull(launch->arguments, "arguments"));
  std::vector<KernelArgument> arguments(count);
  std::vector<Binding> bindings(count);
  std::vector<std::vector<BoundField>> fields(count);
  for (size_t i = 0; i < count; ++i) {
    const graphlease_argument& given = launch->arguments[i];
    if (given.data == nullptr) {
      if (given.bytes > 0) return NotNull(given.data, "data");
      GL_ASSIGN_OR_RETURN(bindings[i],
                          BindingAt(handle, given.binding, given.offset));
      arguments[i] = {nullptr, ParameterSizeOf(bindings[i]), &bindings[i]};
      continue;
    }
    if (given.field_count > 0)
      GL_RETURN_IF_ERROR(NotNull(given.fields, "fields"));
    for (const graphlease_field& field :
         std::span(given.fields, given.field_count)) {
      GL_ASSIGN_OR_RETURN(const Binding binding,
                          BindingAt(handle, field.binding, field.offset));
      fields[i].push_back({field.at, ParameterSizeOf(binding), binding});
    }
    arguments[i] = {given.data, given.bytes, nullptr, fields[i]};
  }
  return (handle.recorder.*RecorderAccess::kLaunch)(
      TextOf(launch->name), cudaSuccess,
      {launch->kernel, launch->function, /*is_typed=*/false},
      {.grid = ToDim3(launch->grid),
       .block = ToDim3(launch->block),
       .shared_bytes = launch->shared_bytes,
       .waits_on_predecessor = launch->waits_on_predecessor,
       .cluster = ToDim3(launch->cluster),
       .cooperative = launch->cooperative},
      arguments);
}

class CStep final : public Step {
 public:
  CStep(graphlease_step function, std::span<const std::byte> bytes)
      : Step(&type_tag_),
        function_(function),
        bytes_(bytes.begin(), bytes.end()) {}

  absl::Status Run(cudaStream_t stream,
                   std::span<const Binding::Value> /*values*/) const override {
    return FromC(function_(stream, bytes_.data()));
  }

 private:
  bool HasValuesOf(const Step& erased) const override {
    const auto& other = static_cast<const CStep&>(erased);
    return function_ == other.function_ && bytes_ == other.bytes_;
  }

  static inline char type_tag_ = 0;

  graphlease_step function_;
  std::vector<std::byte> bytes_;
};

absl::Status RunStep(const graphlease_recorder& handle, graphlease_step step,
                     std::span<const std::byte> bytes) {
  // Any of them may point to memory that is later freed.
  std::vector<KernelArgument> words;
  for (size_t at = 0; at < bytes.size(); at += sizeof(void*))
    words.push_back({&bytes[at], std::min(sizeof(void*), bytes.size() - at)});
  return (handle.recorder.*RecorderAccess::kRunStep)(
      std::make_shared<CStep>(step, bytes), handle.last_error, words);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

cudaStream_t graphlease_recorder_stream(const graphlease_recorder* recorder) {
  return recorder == nullptr ? nullptr : recorder->recorder.stream();
}

bool graphlease_recorder_is_recording(const graphlease_recorder* recorder) {
  return recorder != nullptr && recorder->recorder.is_recording();
}

graphlease_status* graphlease_recorder_scratch(graphlease_recorder* recorder,
                                               size_t bytes, void** memory) {
  return Answer([&]() -> absl::Status {
    GL_RETURN_IF_ERROR(NotNull(recorder, "recorder"));
    GL_RETURN_IF_ERROR(NotNull(static_cast<void*>(memory), "memory"));
    GL_ASSIGN_OR_RETURN(*memory, recorder->recorder.Scratch<std::byte>(bytes));
    return absl::OkStatus();
  });
}

graphlease_status* graphlease_recorder_scratch_scope(
    graphlease_recorder* recorder, graphlease_body part,
    const void* arguments) {
  return Queued(recorder, [&](Recorder& outer) -> absl::Status {
    GL_RETURN_IF_ERROR(NotNull(reinterpret_cast<const void*>(part), "part"));
    return outer.ScratchScope(
        [&](Recorder&) { return FromC(part(recorder, arguments)); });
  });
}

graphlease_status* graphlease_recorder_stage(graphlease_recorder* recorder,
                                             size_t binding, void** memory) {
  return Queued(recorder, [&](Recorder& open) -> absl::Status {
    GL_RETURN_IF_ERROR(NotNull(static_cast<void*>(memory), "memory"));
    GL_ASSIGN_OR_RETURN(const Binding bound, BindingAt(*recorder, binding, 0));
    GL_ASSIGN_OR_RETURN(*memory, (open.*RecorderAccess::kStage)(bound));
    return absl::OkStatus();
  });
}

graphlease_status* graphlease_recorder_launch(graphlease_recorder* recorder,
                                              const graphlease_launch* launch) {
  return Queued(recorder,
                [&](Recorder&) { return LaunchKernel(*recorder, launch); });
}

graphlease_status* graphlease_recorder_record_event(
    graphlease_recorder* recorder, cudaEvent_t event) {
  return Queued(recorder,
                [&](Recorder& open) { return open.RecordEvent(event); });
}

graphlease_status* graphlease_recorder_wait_event(graphlease_recorder* recorder,
                                                  cudaEvent_t event) {
  return Queued(recorder,
                [&](Recorder& open) { return open.WaitEvent(event); });
}

graphlease_status* graphlease_recorder_eager(graphlease_recorder* recorder,
                                             graphlease_step step,
                                             const void* arguments,
                                             size_t argument_bytes) {
  return Queued(recorder, [&](Recorder&) -> absl::Status {
    GL_RETURN_IF_ERROR(NotNull(reinterpret_cast<const void*>(step), "step"));
    if (argument_bytes > 0) GL_RETURN_IF_ERROR(NotNull(arguments, "arguments"));
    return RunStep(*recorder, step,
                   {static_cast<const std::byte*>(arguments), argument_bytes});
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace graphlease::internal
