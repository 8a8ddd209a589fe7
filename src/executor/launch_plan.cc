#include "src/executor/launch_plan.h"

#include <algorithm>
#include <variant>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/executor/plan_kernels.h"
#include "src/kernels/launch/frame.h"

namespace graphlease::executor {
namespace {

using model::BufferKind;

// The second factor of a step that is or may become a GEMM, or null.
const View* FactorOf(const Operation& operation) {
  if (const auto* gemm = std::get_if<MatMul>(&operation)) return &gemm->b;
  const auto* convolution = std::get_if<Convolution>(&operation);
  return convolution != nullptr ? &convolution->filter : nullptr;
}

// The weights of the next GEMM, which the one at `step` may prefetch.
std::span<const std::byte> WeightsAfter(const LoadedPlan& loaded, size_t step) {
  const model::Plan& plan = loaded.plan;
  if (FactorOf(plan.steps[step].operation) == nullptr) return {};
  for (const model::Step& later : std::span(plan.steps).subspan(step + 1)) {
    const View* const factor = FactorOf(later.operation);
    if (factor == nullptr) continue;
    const model::Buffer& buffer = plan.buffers[factor->buffer];
    if (buffer.kind != BufferKind::kWeight) break;
    return {loaded.weights[buffer.index].get(), buffer.bytes};
  }
  return {};
}

absl::Status AddBuffers(kernels::Frame& frame, const LoadedPlan& loaded,
                        std::span<const In<std::byte>> inputs,
                        std::span<const Out<std::byte>> outputs,
                        std::span<const size_t> outputs_in_place) {
  GL_ASSIGN_OR_RETURN(
      std::byte* const scratch,
      frame.recorder().Scratch<std::byte>(loaded.plan.scratch_bytes));
  frame.Reserve(loaded.plan.buffers.size());
  for (const model::Buffer& buffer : loaded.plan.buffers) {
    BufferId id = -1;
    switch (buffer.kind) {
      case BufferKind::kInput:
        id = frame.AddInput(inputs[buffer.index]);
        break;
      case BufferKind::kOutput:
        id = frame.AddOutput(outputs[buffer.index]);
        if (std::ranges::count(outputs_in_place, size_t(buffer.index)) > 0)
          frame.MarkInPlace(id);
        break;
      case BufferKind::kWeight:
        id = frame.AddConstant(
            {loaded.weights[buffer.index].get(), buffer.bytes});
        break;
      case BufferKind::kScratch:
        id = frame.AddOutput({scratch + buffer.scratch_offset, buffer.bytes});
        break;
    }
    if (buffer.narrowed) frame.MarkNarrowed(id);
    // The steps were checked against the sizes in the plan.
    if (const size_t bytes = frame.FactsOf({id}).bytes; bytes < buffer.bytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("a tensor has ", bytes, " bytes, but its shape needs ",
                       buffer.bytes));
    }
  }
  return absl::OkStatus();
}

class StepLauncher {
 public:
  StepLauncher(kernels::Frame& frame, const LoadedPlan& plan,
               IndexErrors& index_errors, Control control)
      : frame_(frame), plan_(plan), control_(control) {
    frame.index_error = [this, &index_errors] {
      return index_errors.FlagFor(current_->name);
    };
    frame.overflow_error = [this, &index_errors] {
      return index_errors.OverflowFlagFor(current_->name);
    };
  }

  absl::Status Launch(size_t first, size_t count) {
    for (size_t i = first; i < first + count; ++i) {
      current_ = &plan_.plan.steps[i];
      const auto* conditional = std::get_if<Conditional>(&current_->operation);
      if (conditional != nullptr && control_ == Control::kDevice) {
        GL_RETURN_IF_ERROR(LaunchConditional(*conditional, i + 1));
        i += conditional->body_steps + conditional->else_steps;
        continue;
      }
      frame_.upcoming = WeightsAfter(plan_, i);
      const absl::Status launched = plan_.kernels->Launch(i, frame_);
      if (!launched.ok()) return AtNode(*current_, launched);
    }
    return absl::OkStatus();
  }

 private:
  absl::Status LaunchConditional(const Conditional& step, size_t first) {
    GL_ASSIGN_OR_RETURN(const void* const address, frame_.Stage(step.flag));
    const auto* const flag = static_cast<const uint8_t*>(address);
    const auto body = [this](size_t begin, size_t count) {
      return [this, begin, count](Recorder& /*recorder*/) {
        // A body may not run, and a round may change what was derived from.
        frame_.derived.clear();
        absl::Status status = Launch(begin, count);
        frame_.derived.clear();
        return status;
      };
    };
    Recorder& recorder = frame_.recorder();
    if (step.max_rounds.has_value())
      return recorder.While(flag, *step.max_rounds,
                            body(first, step.body_steps));
    return recorder.If(flag, body(first, step.body_steps),
                       body(first + step.body_steps, step.else_steps));
  }

  kernels::Frame& frame_;
  const LoadedPlan& plan_;
  const Control control_;
  const model::Step* current_ = nullptr;
};

}  // namespace

absl::Status LaunchPlan(Recorder& recorder, const LoadedPlan& plan,
                        std::span<const In<std::byte>> inputs,
                        std::span<const Out<std::byte>> outputs,
                        std::span<const size_t> outputs_in_place,
                        IndexErrors& index_errors, Control control) {
  const PlanKernels& chosen = *plan.kernels;
  kernels::Frame frame(recorder, chosen.card(), chosen.options());
  GL_RETURN_IF_ERROR(
      AddBuffers(frame, plan, inputs, outputs, outputs_in_place));
  frame.cudnn_plans = &plan.cudnn_plans;
  return StepLauncher(frame, plan, index_errors, control)
      .Launch(0, plan.plan.steps.size());
}

}  // namespace graphlease::executor
