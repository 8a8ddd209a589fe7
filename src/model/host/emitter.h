// Adds steps to a draft, or runs them at once where the host knows their
// inputs.

#ifndef GRAPHLEASE_SRC_MODEL_HOST_EMITTER_H_
#define GRAPHLEASE_SRC_MODEL_HOST_EMITTER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/model/ir/draft.h"
#include "src/model/ir/number.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {

// The most elements that the host will read or write for one plan.
inline constexpr int64_t kMaxHostElements = int64_t{1} << 26;
// A table longer than this is better computed on the device at each run.
inline constexpr int64_t kMaxTableElements = int64_t{1} << 20;

// Appends a read of `view` as `type`, unless `step` has that read already.
// Returns the number of its value.
uint8_t AppendInput(Elementwise& step, const View& view, DataType type);

class Emitter {
 public:
  // Steps are appended to `steps`, and named `name`. With `host_only`, results
  // of any size are computed on the host.
  Emitter(Draft& draft, std::vector<Step>& steps, std::string_view name,
          bool host_only = false)
      : draft_(draft), steps_(steps), name_(name), host_only_(host_only) {}

  Draft& draft() { return draft_; }

  absl::StatusOr<View> Allocate(DataType type, const Dims& dims);

  // Returns the operation's `out`, which must come fresh from Allocate.
  absl::StatusOr<View> Emit(Operation operation);
  // For operations that between them write one such buffer.
  absl::Status EmitAll(std::span<Operation> operations);

  // One opcode on broadcast operands, each first converted to `type`, except
  // for kSelect's condition.
  absl::StatusOr<View> Map(Opcode opcode, DataType type,
                           std::initializer_list<View> operands);
  absl::StatusOr<View> Cast(const View& view, DataType type);

  // Copies only if strides cannot express the new shape.
  absl::StatusOr<View> Reshaped(const View& view, const Dims& dims);

  // A host-known tensor, given its elements by row-major index.
  absl::StatusOr<View> Generate(DataType type, const Dims& dims,
                                const std::function<Number(int64_t)>& element);
  View Scalar(DataType type, double value);

  bool IsOnHost(const View& view) const;
  // The `index`th element of a view that IsOnHost.
  Number Element(const View& view, int64_t index) const;

 private:
  bool RunsOnHost(const Operation& operation) const;
  // Counts `work` against kMaxHostElements.
  absl::Status Charge(int64_t work);
  // Turns a fresh buffer into a weight, and returns its bytes for writing.
  std::byte* MoveToHost(BufferId id);

  Draft& draft_;
  std::vector<Step>& steps_;
  std::string_view name_;
  bool host_only_;
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_HOST_EMITTER_H_
