// Finds a rotary embedding in an elementwise step.

#ifndef GRAPHLEASE_SRC_MODEL_REWRITES_ROTATION_MATCH_H_
#define GRAPHLEASE_SRC_MODEL_REWRITES_ROTATION_MATCH_H_

#include <optional>

#include "src/model/ir/draft.h"
#include "src/model/ir/step.h"
#include "src/model/ir/view.h"

namespace graphlease::model {

struct Rotated {
  // Its elements are adjacent.
  View source;
  // The angles have the source's dims, with [2, pairs] in place of the last.
  Rotation rotation;
};

// If `step`, taken in `dims`, rotates all the elements along the last of them.
std::optional<Rotated> MatchRotation(const Draft& draft,
                                     const Elementwise& step, const Dims& dims);

inline bool IsSameAlong(const View& view, int axis) {
  return view.dims[axis] == 1 || view.strides[axis] == 0;
}

// Empty unless the angles are the same along `axis`, which this then drops.
std::optional<Rotation> WithoutAxis(const Rotation& rotation, int axis);

bool AreSame(const Rotation& a, const Rotation& b);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_REWRITES_ROTATION_MATCH_H_
