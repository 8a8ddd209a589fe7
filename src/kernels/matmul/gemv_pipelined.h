// Shares out the work and the shared memory of a pipelined GEMV.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_H_

#include "graphlease/launch_shape.h"
#include "src/kernels/launch/cards.h"
#include "src/kernels/matmul/gemv_kernel.h"
#include "src/kernels/matmul/gemv_pipelined_kernel.h"

namespace graphlease::kernels {

struct PipelinedGemv {
  PipelinedGemvKernel kernel;
  LaunchShape shape;
  PipelinedGemvParams params;
};

// `product` has all but its layout of shared memory. If the grid splits k, the
// launch is right only for a product that gives its bare sums, in rows of their
// own for each split.
PipelinedGemv PlanPipelinedGemv(const RowProductParams& product,
                                const Card& card);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_H_
