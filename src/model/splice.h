// Puts the steps of each Conditional's bodies behind it.

#ifndef GRAPHLEASE_SRC_MODEL_SPLICE_H_
#define GRAPHLEASE_SRC_MODEL_SPLICE_H_

#include <functional>

#include "src/model/ir/draft.h"

namespace graphlease::model {

// `rewrite` is applied to each body first. No rewrite may follow, since a
// buffer can then be written in two branches, or again in each round. No GEMM
// or convolution in a body reads an input, which could not be staged there.
void SpliceBodies(Draft& draft, const std::function<void(Draft&)>& rewrite);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_SPLICE_H_
