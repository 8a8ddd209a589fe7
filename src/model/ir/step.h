// A step of a plan: an operation, and where it comes from.

#ifndef GRAPHLEASE_SRC_MODEL_IR_STEP_H_
#define GRAPHLEASE_SRC_MODEL_IR_STEP_H_

#include <string>

#include "src/model/ir/view.h"
#include "src/tensor/operation.h"

namespace graphlease::model {

struct Step {
  std::string name;  // Of the node that it chiefly comes from.
  Operation operation;
};

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_IR_STEP_H_
