// The launcher of clamped_kernel.h.

#ifndef GRAPHLEASE_SRC_KERNELS_NORM_CLAMPED_H_
#define GRAPHLEASE_SRC_KERNELS_NORM_CLAMPED_H_

#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/norm.h"

namespace graphlease::kernels {

// Takes every norm that has a clamp, and no other.
Offer OfferClampedNorm(const Target& target, const Norm& norm);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_NORM_CLAMPED_H_
