// Matrix products. What follows one is left to the epilogue rewrite.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_PRODUCT_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_PRODUCT_H_

#include <optional>

#include "absl/status/statusor.h"
#include "src/model/ir/view.h"
#include "src/model/operators/lowering.h"

namespace graphlease::model {

// alpha * a x b. Both have at least two dimensions, and the others broadcast.
// The result has their type, or may be float32.
absl::StatusOr<View> Multiply(Lowering& op, View a, View b, float alpha,
                              std::optional<DataType> result = std::nullopt);
// Also takes vectors, as NumPy's matmul does.
absl::StatusOr<View> MultiplyAnyRank(Lowering& op, const View& a, const View& b,
                                     float alpha);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_PRODUCT_H_
