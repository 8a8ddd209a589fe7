// Split and Concat without copies.

#ifndef GRAPHLEASE_SRC_MODEL_REWRITES_CONCAT_VIEWS_H_
#define GRAPHLEASE_SRC_MODEL_REWRITES_CONCAT_VIEWS_H_

#include "src/model/ir/draft.h"

namespace graphlease::model {

// Keeps the parts of a concatenation in its buffer, where their other readers
// find them too. A buffer may then be read before its last writer has run, so
// no other pass may follow.
void ViewConcatenations(Draft& draft);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_REWRITES_CONCAT_VIEWS_H_
