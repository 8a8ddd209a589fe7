// Launches the kernels that were chosen for a plan.

#ifndef GRAPHLEASE_SRC_EXECUTOR_LAUNCH_PLAN_H_
#define GRAPHLEASE_SRC_EXECUTOR_LAUNCH_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "graphlease/bindings.h"
#include "graphlease/recorder.h"
#include "src/executor/index_errors.h"
#include "src/executor/loaded_plan.h"

namespace graphlease::executor {

// Who decides the plan's conditionals.
enum class Control : uint8_t {
  kDevice,
  // Every body runs once. On made-up inputs, a loop might never end.
  kNobody,
};

// Queues all of the plan's steps. No output may overlap an input, except that
// each of `outputs_in_place` is the input that the plan updates it from.
absl::Status LaunchPlan(Recorder& recorder, const LoadedPlan& plan,
                        std::span<const In<std::byte>> inputs,
                        std::span<const Out<std::byte>> outputs,
                        std::span<const size_t> outputs_in_place,
                        IndexErrors& index_errors, Control control);

}  // namespace graphlease::executor

#endif  // GRAPHLEASE_SRC_EXECUTOR_LAUNCH_PLAN_H_
