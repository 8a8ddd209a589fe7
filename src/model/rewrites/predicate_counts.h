// any(), all() and count() without a tensor of integers.

#ifndef GRAPHLEASE_SRC_MODEL_REWRITES_PREDICATE_COUNTS_H_
#define GRAPHLEASE_SRC_MODEL_REWRITES_PREDICATE_COUNTS_H_

#include "src/model/ir/draft.h"
#include "src/model/ir/options.h"

namespace graphlease::model {

// Exporters cast a predicate to int64 before they reduce it. This has the
// reduction read the bools.
void CountPredicates(Draft& draft, const PlannerOptions& options);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_REWRITES_PREDICATE_COUNTS_H_
