// Builds the elementwise steps that finish another kernel's work.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_CHAIN_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_CHAIN_H_

#include "src/tensor/activation.h"
#include "src/tensor/expression.h"
#include "src/tensor/steps/elementwise.h"

namespace graphlease::kernels {

// Each goes on from the step's result so far, in fp32. Start with MakeCopy().
void Extend(Elementwise& step, Opcode opcode, const View& operand);
void Extend(Elementwise& step, Opcode opcode);
void Extend(Elementwise& step, Activation activation);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_CHAIN_H_
