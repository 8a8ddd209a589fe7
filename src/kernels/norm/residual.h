// The quick way to compute the Norm between the layers of a 16-bit model.

#ifndef GRAPHLEASE_SRC_KERNELS_NORM_RESIDUAL_H_
#define GRAPHLEASE_SRC_KERNELS_NORM_RESIDUAL_H_

#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/norm.h"

namespace graphlease::kernels {

Offer OfferResidualNorm(const Target& target, const Norm& norm);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_NORM_RESIDUAL_H_
