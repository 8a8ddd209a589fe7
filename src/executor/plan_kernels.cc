#include "src/executor/plan_kernels.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/tensor/operation.h"

namespace graphlease::executor {
namespace {

using model::BufferKind;

std::vector<kernels::BufferFacts> FactsOf(const model::Plan& plan) {
  std::vector<kernels::BufferFacts> facts;
  facts.reserve(plan.buffers.size());
  for (const model::Buffer& buffer : plan.buffers) {
    const BufferKind kind = buffer.kind;
    facts.push_back(
        {.bytes = buffer.bytes,
         .is_constant = kind == BufferKind::kWeight,
         .is_bound = kind == BufferKind::kInput || kind == BufferKind::kOutput,
         .is_writable =
             kind == BufferKind::kOutput || kind == BufferKind::kScratch,
         .is_narrowed = buffer.narrowed});
  }
  return facts;
}

}  // namespace

absl::StatusOr<std::unique_ptr<PlanKernels>> PlanKernels::Choose(
    const model::Plan& plan, const kernels::Card& card,
    const kernels::KernelOptions& options) {
  std::unique_ptr<PlanKernels> chosen(new PlanKernels(card, options));
  chosen->steps_.reserve(plan.steps.size());
  kernels::KernelChooser chooser(card, options, FactsOf(plan));
  for (const model::Step& step : plan.steps) {
    absl::StatusOr<kernels::StepKernel> kernel =
        chooser.KernelFor(step.operation);
    if (!kernel.ok()) return AtNode(step, kernel.status());
    if (kernel->name().is_library)
      chosen->NoteLibraryOperands(plan, step.operation);
    chosen->steps_.push_back(*std::move(kernel));
  }
  return chosen;
}

void PlanKernels::NoteLibraryOperands(const model::Plan& plan,
                                      const Operation& operation) {
  // Copying this much takes about as long as recording a short plan again.
  constexpr size_t kMaxStagedBytes = size_t{16} << 20;
  const auto note = [&](const View* view) {
    const model::Buffer& buffer = plan.buffers[view->buffer];
    if (buffer.bytes > kMaxStagedBytes && (buffer.kind == BufferKind::kInput ||
                                           buffer.kind == BufferKind::kOutput))
      unstaged_.push_back(buffer);
  };
  std::ranges::for_each(Reads(operation), note);
  std::ranges::for_each(Writes(operation), note);
}

absl::Status PlanKernels::Launch(size_t step, kernels::Frame& frame) const {
  frame.substitute.reset();
  absl::Status status = steps_[step].Launch(frame);
  const std::lock_guard lock(mutex_);
  if (frame.substitute.has_value()) {
    substitutes_[step] = *frame.substitute;
  } else {
    substitutes_.erase(step);
  }
  return status;
}

std::vector<kernels::KernelName> PlanKernels::Names() const {
  std::vector<kernels::KernelName> names;
  names.reserve(steps_.size());
  for (const kernels::StepKernel& step : steps_) names.push_back(step.name());
  const std::lock_guard lock(mutex_);
  for (const auto& [step, name] : substitutes_) names[step] = name;
  return names;
}

absl::Status AtNode(const model::Step& step, const absl::Status& status) {
  return {status.code(),
          absl::StrCat("at node '", step.name, "': ", status.message())};
}

}  // namespace graphlease::executor
