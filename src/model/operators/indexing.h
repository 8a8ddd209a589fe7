// Operators that take tensors apart and put them together.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_INDEXING_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_INDEXING_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"

namespace graphlease::model {

// As in ONNX Runtime, an empty tensor need only agree in rank.
absl::StatusOr<View> Concatenate(Lowering& op, const std::vector<View>& tensors,
                                 int axis);

// With zeros before and after it along `axis`.
absl::StatusOr<View> PadWithZeros(Lowering& op, const View& x, int axis,
                                  int64_t before, int64_t after);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_INDEXING_H_
