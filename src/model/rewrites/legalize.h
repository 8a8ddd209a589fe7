// Brings products into the form that step.h promises.

#ifndef GRAPHLEASE_SRC_MODEL_REWRITES_LEGALIZE_H_
#define GRAPHLEASE_SRC_MODEL_REWRITES_LEGALIZE_H_

#include "src/model/ir/draft.h"

namespace graphlease::model {

// Gives each MatMul one batch dimension, and copies any operand whose strides
// a BLAS cannot take. So too for the steps that need dense operands.
void LegalizeProducts(Draft& draft);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_REWRITES_LEGALIZE_H_
