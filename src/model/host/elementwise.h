// Runs an elementwise step on the host.

#ifndef GRAPHLEASE_SRC_MODEL_HOST_ELEMENTWISE_H_
#define GRAPHLEASE_SRC_MODEL_HOST_ELEMENTWISE_H_

#include <cstddef>

#include "src/model/host/evaluate.h"
#include "src/model/ir/step.h"

namespace graphlease::model {

// `out` is the buffer of `step.out`. Every new shape pays for this, so it takes
// each instruction through many elements at once.
void EvaluateElementwise(const Elementwise& step, const HostMemory& memory,
                         std::byte* out);

}  // namespace graphlease::model

#endif  // GRAPHLEASE_SRC_MODEL_HOST_ELEMENTWISE_H_
