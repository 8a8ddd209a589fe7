// Launches large elementwise steps, whose time is that of their bytes.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_VECTORIZED_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_VECTORIZED_H_

#include "src/kernels/elementwise/expression_kernel.h"
#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/elementwise.h"

namespace graphlease::kernels {

// For a step whose every type is fp32, fp16, bf16 or bool.
Offer OfferVectorized(const Target& target, const Elementwise& elementwise,
                      const Program& program);

// For a step that copies `from`, of the output's type, bit for bit.
Offer OfferVectorizedCopy(const Target& target, const View& from,
                          const View& to);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_VECTORIZED_H_
