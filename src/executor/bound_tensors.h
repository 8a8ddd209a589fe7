// A run's tensors as the arguments of a body.

#ifndef GRAPHLEASE_SRC_EXECUTOR_BOUND_TENSORS_H_
#define GRAPHLEASE_SRC_EXECUTOR_BOUND_TENSORS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graphlease/bindings.h"
#include "src/executor/loaded_plan.h"

namespace graphlease::executor {

// Dense tensors in device memory, in the order of the graph's inputs and
// outputs. An output may overlap inputs, but no other output.
struct Tensors {
  std::vector<std::span<const std::byte>> inputs;
  std::vector<std::span<std::byte>> outputs;
};

// A tensor whose address is a plain argument, so that a library can use it
// where it lies. A new address then means a new recording.
struct FixedTensor {
  // Not a bool, whose padding would be compared too.
  size_t is_output = 0;
  size_t position = 0;
  const std::byte* address = nullptr;
};

// Kept from run to run, so that a steady one allocates nothing.
class BoundTensors {
 public:
  // Takes time n log n, and linear time if nothing has changed.
  void Bind(const LoadedPlan& plan, const Tensors& tensors);

  const std::vector<In<std::byte>>& inputs() const { return inputs_; }
  const std::vector<Out<std::byte>>& outputs() const { return outputs_; }

  // Of each of the plan's summed inputs. Its handle spans only as many bytes as
  // its sums, so that one graph serves every width.
  const std::vector<Scalar<int64_t>>& widths() const { return widths_; }

  // The outputs that are the very input that the plan updates them from.
  const std::vector<size_t>& outputs_in_place() const { return in_place_; }

  const std::vector<FixedTensor>& fixed() const { return fixed_; }

  // The positions of all other tensors that overlap one of the other kind, and
  // the sum of their sizes.
  const std::vector<size_t>& overlapping_inputs() const {
    return overlapping_inputs_;
  }
  const std::vector<size_t>& overlapping_outputs() const {
    return overlapping_outputs_;
  }
  size_t overlapping_bytes() const { return overlapping_bytes_; }

 private:
  struct Extent {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    size_t position = 0;
  };

  void MarkOverlaps();

  // What the rest was worked out for.
  std::optional<int64_t> plan_id_;
  Tensors tensors_;

  std::vector<In<std::byte>> inputs_;
  std::vector<Out<std::byte>> outputs_;
  std::vector<Scalar<int64_t>> widths_;
  std::vector<size_t> in_place_;
  std::vector<FixedTensor> fixed_;
  std::vector<size_t> overlapping_inputs_;
  std::vector<size_t> overlapping_outputs_;
  size_t overlapping_bytes_ = 0;

  std::vector<Extent> outputs_by_address_;
  std::vector<bool> input_overlaps_;
  std::vector<bool> output_overlaps_;
};

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_BOUND_TENSORS_H_
