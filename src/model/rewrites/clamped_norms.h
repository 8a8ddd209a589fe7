// The pass for the clamps that keep a float16 model's hidden states finite.

#ifndef GRAPHLEASE_SRC_MODEL_REWRITES_CLAMPED_NORMS_H_
#define GRAPHLEASE_SRC_MODEL_REWRITES_CLAMPED_NORMS_H_

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"

namespace graphlease::model {

// Moves the clamp before a norm into it. Its bounds are constants, as in
// Whisper, or depend on whether any of its input is infinite, as in T5.
void FuseClamps(Draft& draft, const PlannerOptions& options);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_REWRITES_CLAMPED_NORMS_H_
