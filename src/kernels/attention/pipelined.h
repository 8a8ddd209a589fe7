// Attention over many queries on compute capability 9.0.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_H_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_H_

#include "src/kernels/attention/attention_kernel.h"
#include "src/kernels/launch/candidate.h"
#include "src/kernels/launch/target.h"
#include "src/tensor/steps/attention.h"

namespace graphlease::kernels {

// `params` describe the step, whose rows consist of aligned 16-byte chunks.
Offer OfferPipelined(const Target& target, const Attention& attention,
                     const AttentionParams& params);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_H_
