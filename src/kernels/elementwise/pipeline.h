// Runs an expression as straight-line code, if it fits the stages of
// pipeline_kernel.h and its tensors have aligned rows.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PIPELINE_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PIPELINE_H_

#include "src/kernels/elementwise/expression_kernel.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/elementwise.h"

namespace graphlease::kernels {

// `program` is the step's, and has only kernel floats and bools.
Offer OfferPipeline(const Target& target, const Elementwise& elementwise,
                    const Program& program);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PIPELINE_H_
