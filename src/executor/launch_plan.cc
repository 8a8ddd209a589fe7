#include "src/executor/launch_plan.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <set>
#include <string>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/base/status_macros.h"
#include "src/executor/plan_kernels.h"
#include "src/kernels/elementwise/elementwise.h"
#include "src/kernels/launch/frame.h"

namespace graphlease::executor {
namespace {

using model::BufferKind;
using enum DataType;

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

bool LooksUp(const Operation& operation) {
  if (const auto* norm = std::get_if<Norm>(&operation)) {
    return std::ranges::any_of(norm->addends, [](const Addend& each) {
      return each.indices.has_value();
    });
  }
  return std::holds_alternative<Gather>(operation) ||
         std::holds_alternative<GatherElements>(operation) ||
         std::holds_alternative<Scatter>(operation);
}

// The nodes that take indices, as one name for a message, or empty.
std::string NameOfLookUps(std::span<const model::Step> steps) {
  std::set<std::string> names;
  for (const model::Step& step : steps) {
    if (LooksUp(step.operation)) names.insert(step.name);
  }
  return absl::StrJoin(names, "' or '");
}

class StepLauncher {
 public:
  StepLauncher(kernels::Frame& frame, const LoadedPlan& plan,
               IndexErrors& index_errors, Control control)
      : frame_(frame),
        plan_(plan),
        index_errors_(index_errors),
        control_(control) {
    frame.index_error = [this] {
      return loop_error_ != nullptr ? loop_error_
                                    : index_errors_.FlagFor(current_->name);
    };
    frame.overflow_error = [this] {
      return index_errors_.OverflowFlagFor(current_->name);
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
  absl::Status LaunchBody(size_t first, size_t count) {
    // A body may not run, and a round may change what was derived from.
    frame_.derived.clear();
    absl::Status status = Launch(first, count);
    frame_.derived.clear();
    return status;
  }

  absl::Status LaunchConditional(const Conditional& step, size_t first) {
    GL_ASSIGN_OR_RETURN(const void* const address, frame_.Stage(step.flag));
    const auto* const flag = static_cast<const uint8_t*>(address);
    if (step.max_rounds.has_value()) return LaunchLoop(step, flag, first);
    return frame_.recorder().If(
        flag, [&](Recorder&) { return LaunchBody(first, step.body_steps); },
        [&](Recorder&) {
          return LaunchBody(first + step.body_steps, step.else_steps);
        });
  }

  // An index out of range ends a loop that has no bound of its own, such as a
  // search that has missed its mark. The host's flags cannot tell that, since
  // an earlier run may have raised them.
  absl::Status LaunchLoop(const Conditional& step, const uint8_t* flag,
                          size_t first) {
    const int64_t max_rounds = step.max_rounds.value();
    const std::string nodes =
        max_rounds < std::numeric_limits<int32_t>::max()
            ? ""
            : NameOfLookUps(
                  std::span(plan_.plan.steps).subspan(first, step.body_steps));
    const bool owns_error = !nodes.empty() && loop_error_ == nullptr;
    if (owns_error) {
      GL_ASSIGN_OR_RETURN(loop_error_, frame_.recorder().Scratch<int32_t>(1));
      GL_RETURN_IF_ERROR(kernels::Launch(
          frame_,
          Elementwise{{}, {{Opcode::kConstant, kInt32}}, ViewOf(loop_error_)}));
    }
    GL_RETURN_IF_ERROR(
        frame_.recorder().While(flag, max_rounds, [&](Recorder&) {
          GL_RETURN_IF_ERROR(LaunchBody(first, step.body_steps));
          return nodes.empty() ? absl::OkStatus() : EndAfterError(step.flag);
        }));
    if (!owns_error) return absl::OkStatus();
    const View own = ViewOf(std::exchange(loop_error_, nullptr));
    const View hosts = ViewOf(index_errors_.FlagFor(nodes));
    return kernels::Launch(frame_, Elementwise{{own, hosts},
                                               {{Opcode::kInput, kInt32, {0}},
                                                {Opcode::kInput, kInt32, {1}},
                                                {Opcode::kMax, kInt32, {0, 1}}},
                                               hosts});
  }

  absl::Status EndAfterError(const View& flag) {
    return kernels::Launch(frame_, Elementwise{{ViewOf(loop_error_), flag},
                                               {{Opcode::kInput, kInt32, {0}},
                                                {Opcode::kConstant, kInt32},
                                                {Opcode::kEqual, kBool, {0, 1}},
                                                {Opcode::kInput, kBool, {1}},
                                                {Opcode::kAnd, kBool, {2, 3}}},
                                               flag});
  }

  View ViewOf(int32_t* word) {
    return DenseView(
        frame_.AddOutput({reinterpret_cast<std::byte*>(word), sizeof(*word)}),
        kInt32, {});
  }

  kernels::Frame& frame_;
  const LoadedPlan& plan_;
  IndexErrors& index_errors_;
  const Control control_;
  // In scratch. Within such a loop, kernels report an index there.
  int32_t* loop_error_ = nullptr;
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
