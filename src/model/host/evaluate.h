// Runs the steps that shape arithmetic needs, on the host.

#ifndef GRAPHLEASE_SRC_MODEL_HOST_EVALUATE_H_
#define GRAPHLEASE_SRC_MODEL_HOST_EVALUATE_H_

#include <cstddef>
#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/model/host/arithmetic.h"
#include "src/model/ir/number.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"

namespace graphlease::model {

// Gives the start of a buffer's bytes.
using HostMemory = std::function<const std::byte*(BufferId)>;

// Counts a negative index from the end, and refuses one out of range.
absl::StatusOr<int64_t> ResolveIndex(int64_t index, int64_t extent);

// Runs an Elementwise, Gather, GatherElements, Scatter, Reduce, Scan or TopK
// step. `out` is the start of the buffer that it writes.
absl::Status Evaluate(const Operation& operation, const HostMemory& memory,
                      std::byte* out);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_HOST_EVALUATE_H_
