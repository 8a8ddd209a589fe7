// Packs a plan's intermediates into one block of memory.

#ifndef GRAPHLEASE_SRC_MODEL_SCRATCH_H_
#define GRAPHLEASE_SRC_MODEL_SCRATCH_H_

#include "absl/status/status.h"
#include "src/model/ir/plan.h"

namespace graphlease::model {

// Sets Plan::scratch_bytes and each scratch buffer's offset, so that buffers
// that are live at one step never overlap.
absl::Status PackScratch(Plan& plan);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_SCRATCH_H_
