// Rotary position embeddings.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_ROTARY_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_ROTARY_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "src/model/operators/lowering.h"

namespace graphlease::model {

// The rows of a table [positions, pairs] that `positions` name.
absl::StatusOr<View> LookUpAngles(Lowering& op, const View& table,
                                  const View& positions);

// Turns the front of each head of `x`, [batch, heads, length, size]. `cos` and
// `sin` broadcast to [batch, length, pairs].
absl::StatusOr<View> Rotate(Lowering& op, const View& x, const View& cos,
                            const View& sin, int64_t pairs, bool interleaved);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_ROTARY_H_
