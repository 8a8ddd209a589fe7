// The taps of a Resize as steps of the plan, for an axis so long that a table
// of them would take seconds to plan and gigabytes to keep.

#ifndef GRAPHLEASE_SRC_MODEL_OPERATORS_COMPUTED_TAPS_H_
#define GRAPHLEASE_SRC_MODEL_OPERATORS_COMPUTED_TAPS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "src/model/host/emitter.h"
#include "src/model/operators/interpolation.h"
#include "src/tensor/steps/image.h"

namespace graphlease::model {

// The rows of MakeTapTable() for `count` outputs from `first` on.
absl::StatusOr<Taps> ComputeTaps(Emitter& emitter, const Interpolation& how,
                                 const ResizedAxis& axis, int64_t first,
                                 int64_t count);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_OPERATORS_COMPUTED_TAPS_H_
