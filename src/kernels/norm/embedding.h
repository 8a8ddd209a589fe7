// The launcher of embedding_kernel.h.

#ifndef GRAPHLEASE_SRC_KERNELS_NORM_EMBEDDING_H_
#define GRAPHLEASE_SRC_KERNELS_NORM_EMBEDDING_H_

#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/norm.h"

namespace graphlease::kernels {

Offer OfferEmbeddingNorm(const Target& target, const Norm& norm);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_NORM_EMBEDDING_H_
