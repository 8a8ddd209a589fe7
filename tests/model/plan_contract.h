// Checks the promises that plan.h and step.h make to the kernels.

#ifndef GRAPHLEASE_TESTS_MODEL_PLAN_CONTRACT_H_
#define GRAPHLEASE_TESTS_MODEL_PLAN_CONTRACT_H_

#include "absl/status/status.h"
#include "src/model/ir/plan.h"

namespace graphlease::model {

absl::Status CheckContract(const Plan& plan);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_TESTS_MODEL_PLAN_CONTRACT_H_
