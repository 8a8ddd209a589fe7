// Shares out the work and the shared memory of a pipelined GEMV.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_H_

#include <cstddef>
#include <span>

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

// `product` has all but its layout of shared memory, and weights that
// SuitsInt4Gemv() or SuitsPipelinedGemv(). If the grid splits k, the launch
// is right only for a product that gives its bare sums, with rows for each split.
PipelinedGemv PlanPipelinedGemv(const RowProductParams& product,
                                const Card& card,
 std::span<const std::byte> upcoming = {});

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_H_
