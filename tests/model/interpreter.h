// Runs a plan on the host, slowly and plainly, as a reference for tests.

#ifndef GRAPHLEASE_TESTS_MODEL_INTERPRETER_H_
#define GRAPHLEASE_TESTS_MODEL_INTERPRETER_H_

#include <vector>

#include "absl/status/statusor.h"
#include "src/model/ir/plan.h"
#include "src/model/ir/tensor.h"

namespace graphlease::model {

// Lays out scratch as the plan says and poisons it first, so a wrong memory
// plan gives wrong results. Fails if the plan breaks a promise of step.h.
absl::StatusOr<std::vector<HostTensor>> Interpret(
    const Plan& plan, const std::vector<HostTensor>& inputs);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_TESTS_MODEL_INTERPRETER_H_
