// Operators that take tensors apart and put them together.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_INDEXING_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_INDEXING_H_

#include <vector>

#include "absl/status/statusor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"

namespace graphlease::model {

// As in ONNX Runtime, an empty tensor need only agree in rank.
absl::StatusOr<View> Concatenate(Lowering& op, const std::vector<View>& tensors,
                                 int axis);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_INDEXING_H_
