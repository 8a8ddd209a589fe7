// Joins the copies of a shifted window, and the like.

#ifndef GRAPHLEASE_SRC_MODEL_REWRITES_ROW_SHUFFLES_H_
#define GRAPHLEASE_SRC_MODEL_REWRITES_ROW_SHUFFLES_H_

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"

namespace graphlease::model {

// Turns a chain of copies that only rearrange rows, such as two rolls and a
// partition into windows, into one gather.
void GatherShuffledRows(Draft& draft, const PlannerOptions& options);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_REWRITES_ROW_SHUFFLES_H_
