// How the persistent kernel shares out a product, and what that costs.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_PERSISTENT_TILING_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_PERSISTENT_TILING_H_

#include <vector>

#include "src/kernels/launch/cards.h"
#include "src/kernels/matmul/sm80_tiling.h"
#include "src/kernels/matmul/sm90_persistent_kernel.h"

namespace graphlease::kernels {

Ending EndingOf(const MatMulProblem& problem);

// Those that the device can run, for a product that suits warpgroups. Their
// slots are an upper bound: a launch takes as many as its epilogue leaves room
// for.
std::vector<WarpgroupTiling> PersistentTilings(const MatMulProblem& problem,
                                               const Card& device);

// Roughly the microseconds that the product takes.
double PersistentCost(const MatMulProblem& problem, const Card& device,
                      const WarpgroupTiling& tiling);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_PERSISTENT_TILING_H_
