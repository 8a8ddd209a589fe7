// Reducing, for the operators that are built on it.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_REDUCTION_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_REDUCTION_H_

#include "absl/status/statusor.h"
#include "src/model/host/emitter.h"
#include "src/model/ir/step.h"
#include "src/model/ir/tensor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/term.h"

namespace graphlease::model {

// Leaves an extent of one along each of `axes`, which have been resolved.
absl::StatusOr<View> ReduceAxes(Emitter& emitter, Reduction reduction,
                                const View& x, const Dims& axes);
Term ReduceAxes(Reduction reduction, const Term& x, const Dims& axes);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_REDUCTION_H_
