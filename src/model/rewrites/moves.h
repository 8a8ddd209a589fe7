// Tells a plain copy from one that converts.

#ifndef GRAPHLEASE_SRC_MODEL_REWRITES_MOVES_H_
#define GRAPHLEASE_SRC_MODEL_REWRITES_MOVES_H_

#include "src/model/ir/draft.h"
#include "src/tensor/steps/elementwise.h"

namespace graphlease::model {

// Whether the step only moves bits. A load as another float rounds nothing.
inline bool IsMove(const Elementwise& step) {
  if (!IsCopy(step) || step.inputs.size() != 1) return false;
  const DataType type = step.out.type;
  const DataType load = step.expression[0].type;
  return step.inputs[0].type == type &&
         (load == type || (IsComputeFloat(load) && IsComputeFloat(type)));
}

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_REWRITES_MOVES_H_
