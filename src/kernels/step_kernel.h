// The kernel for each step of a plan, chosen before the plan's buffers have
// addresses.

#ifndef GRAPHLEASE_SRC_KERNELS_STEP_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_STEP_KERNEL_H_

#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/kernels/launch/candidate.h"
#include "src/kernels/launch/cards.h"
#include "src/kernels/launch/frame.h"
#include "src/kernels/launch/target.h"
#include "src/tensor/operation.h"

namespace graphlease::kernels {

// It refers to its operation, which must neither move nor change.
class StepKernel {
 public:
  const KernelName& name() const { return choice_.kernel; }

  // `frame` has the buffers that the chooser was told of. If one is less
  // aligned than was assumed, this launch chooses again.
  absl::Status Launch(Frame& frame) const;

 private:
  friend class KernelChooser;

  struct Alignment {
    BufferId buffer;
    int bytes;
  };
  using Alignments = absl::InlinedVector<Alignment, 2>;

  StepKernel(const Operation& operation, Choice choice, Alignments assumed)
      : operation_(&operation),
        choice_(std::move(choice)),
        assumed_(std::move(assumed)) {}

  const Operation* operation_;
  Choice choice_;
  Alignments assumed_;
};

// Needs no GPU. Buffers that are not bound must be aligned to 256 bytes. Bound
// ones are assumed to be, and each launch makes sure of what was relied on.
class KernelChooser final : private Target {
 public:
  KernelChooser(const Card& device, const KernelOptions& options,
                std::vector<BufferFacts> buffers)
      : Target(device, options, std::move(buffers)) {}

  // kInvalidArgument if the step is malformed or beyond a kernel's limits.
  absl::StatusOr<StepKernel> KernelFor(const Operation& operation);

 private:
  bool IsAligned(const View& view, int bytes) const override;

  mutable StepKernel::Alignments assumed_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_STEP_KERNEL_H_
