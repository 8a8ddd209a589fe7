// Shares out the work of an int4 GEMV.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_INT4_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_INT4_H_

#include "graphlease/recorder.h"
#include "src/kernels/launch/cards.h"
#include "src/kernels/matmul/gemv_int4_kernel.h"
#include "src/kernels/matmul/gemv_kernel.h"

namespace graphlease::kernels {

struct Int4Launch {
  Int4ProductParams params;
  LaunchShape shape;
};

// `product` has all but its layout of shared memory, and weights for which
// SuitsInt4Gemv() holds.
Int4Launch PlanInt4Product(const RowProductParams& product, const Card& card);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_INT4_H_
