// The elementwise steps of a QDQ model, which has several times as many as its
// floating twin. Each is a chain of float32 operations around a rounding.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_REQUANTIZE_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_REQUANTIZE_H_

#include "src/kernels/launch/candidate.h"
#include "src/tensor/steps/elementwise.h"

namespace graphlease::kernels {

Offer OfferRequantize(const Target& target, const Elementwise& step);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_REQUANTIZE_H_
