// Chooses and launches the kernel for an expression over a few integers.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_FEW_INTEGERS_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_FEW_INTEGERS_H_

#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/elementwise.h"

namespace graphlease::kernels {

// The step has been checked.
Offer OfferFewIntegers(const Target& target, const Elementwise& step);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_FEW_INTEGERS_H_
