// The kernel or library that each step of a plan runs on.

#ifndef GRAPHLEASE_SRC_EXECUTOR_PLAN_KERNELS_H_
#define GRAPHLEASE_SRC_EXECUTOR_PLAN_KERNELS_H_

#include <cstddef>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/kernels/launch/cards.h"
#include "src/kernels/launch/frame.h"
#include "src/kernels/step_kernel.h"
#include "src/model/ir/plan.h"

namespace graphlease::executor {

// What kernels are chosen for.
struct KernelSetup {
  kernels::Card card = kernels::kH100;
  bool allow_cudnn = true;
  // Whether more than the batch may change from run to run. Shapes of about one
  // size then share cuDNN's choice of engine.
  bool extents_vary = false;
  // A plan has scratch for all of its bodies. Above this it runs stepwise, so
  // that a branch which is never taken cannot exhaust the memory.
  size_t max_conditional_scratch_bytes = std::numeric_limits<size_t>::max();
};

// It refers to the plan's steps, so the plan may be moved but not copied or
// changed. Thread-safe.
class PlanKernels {
 public:
  // Calls no CUDA. Fails with the node's name if no kernel takes a step.
  static absl::StatusOr<std::unique_ptr<PlanKernels>> Choose(
      const model::Plan& plan, const kernels::Card& card,
      const kernels::KernelOptions& options);

  const kernels::Card& card() const { return card_; }
  const kernels::KernelOptions& options() const { return options_; }

  // The inputs and outputs that a library uses, and that are too large to
  // stage.
  const std::vector<model::Buffer>& unstaged() const { return unstaged_; }

  // `frame` has the plan's buffers, in their order.
  absl::Status Launch(size_t step, kernels::Frame& frame) const;

  // For each step: the choice, or what last ran in its place, as happens when a
  // library has no kernel for the step or a caller's tensor is misaligned.
  std::vector<kernels::KernelName> Names() const;

 private:
  PlanKernels(const kernels::Card& card, const kernels::KernelOptions& options)
      : card_(card), options_(options) {}

  void NoteLibraryOperands(const model::Plan& plan, const Operation& operation);

  const kernels::Card card_;
  const kernels::KernelOptions options_;
  std::vector<kernels::StepKernel> steps_;
  std::vector<model::Buffer> unstaged_;
  mutable std::mutex mutex_;
  mutable std::map<size_t, kernels::KernelName> substitutes_;
};

// `status` with the name of the step's node before its message.
absl::Status AtNode(const model::Step& step, const absl::Status& status);

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_PLAN_KERNELS_H_
