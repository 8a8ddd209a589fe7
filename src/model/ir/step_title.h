// The name of a step for people. plan.cc defines it, beside DescribePlan().

#ifndef GRAPHLEASE_SRC_MODEL_IR_STEP_TITLE_H_
#define GRAPHLEASE_SRC_MODEL_IR_STEP_TITLE_H_

#include <string>

#include "src/model/ir/step.h"

namespace graphlease::model {

// As "MatMul+bias+gelu".
std::string TitleOf(const Operation& operation);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_IR_STEP_TITLE_H_
