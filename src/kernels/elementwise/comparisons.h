// The elementwise steps that make attention masks out of positions.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_COMPARISONS_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_COMPARISONS_H_

#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/elementwise.h"

namespace graphlease::kernels {

// For large matrices of two values, chosen by logic over comparisons of int64.
Offer OfferComparisons(const Target& target, const Elementwise& step);
// For small tensors of two values, chosen by one test of one input.
Offer OfferPaddingMask(const Target& target, const Elementwise& step);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_COMPARISONS_H_
