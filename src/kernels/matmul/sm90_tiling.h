// Which products the warpgroup kernel takes, and how it shares them out.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_TILING_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_TILING_H_

#include <optional>
#include <vector>

#include "src/kernels/launch/cards.h"
#include "src/kernels/matmul/sm80_tiling.h"
#include "src/kernels/matmul/sm90_kernel.h"

namespace graphlease::kernels {

WarpgroupSharedLayout SharedLayoutOf(const WarpgroupTiling& tiling);

// For KernelName.
const char* VariantOf(const WarpgroupTiling& tiling);

// The tilings that the device can run and that are not plainly wasteful, the
// likeliest first. For a large product, some or all are persistent.
std::vector<WarpgroupTiling> CandidateWarpgroupTilings(
    const MatMulProblem& problem, const Card& device);

// The candidate that should be fastest, if there is any.
// tests/benchmarks/layer_benchmark.cc measures what this rests on.
std::optional<WarpgroupTiling> ChooseWarpgroupTiling(
    const MatMulProblem& problem, const Card& device);

bool WarpgroupsBeatCublas(const MatMulProblem& problem, const Card& device,
                          const WarpgroupTiling& tiling);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_TILING_H_
