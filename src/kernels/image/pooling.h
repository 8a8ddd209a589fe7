// The fast ways to compute a Pool and a Resample, which Choose() lists. Each
// takes one that has passed its checks and whose output is not empty.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_POOLING_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_POOLING_H_

#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/image.h"

namespace graphlease::kernels {

Offer OfferPixelPool(const Target& target, const Pool& pool);
Offer OfferPixelResample(const Target& target, const Resample& resample);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_POOLING_H_
