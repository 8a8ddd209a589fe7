// The fast ways to compute a Convolution, which Choose() lists. Each
// takes one that has passed its checks and whose output is not empty.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_CONVOLUTION_PATHS_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_CONVOLUTION_PATHS_H_

#include "absl/status/status.h"
#include "src/kernels/image/image.h"
#include "src/kernels/matmul/sm80_tiling.h"
#include "src/kernels/matmul/sm90_tiling.h"

namespace graphlease::kernels {

// Whether cuDNN would need no kernel of ours before or after it.
bool IsOnePassOnCudnn(const Convolution& convolution);

// The direct kernel wherever it can run, and only where it is the fastest.
Offer OfferDirect(const Target& target, const Convolution& convolution);
Offer OfferFewChannels(const Target& target, const Convolution& convolution);

// The candidates that compute it as a GEMM of its windows and its filter.
Offer OfferIm2col(const Target& target, const Convolution& convolution);
Offer OfferWarpgroups(const Target& target, const Convolution& convolution);
Offer OfferPaddedWarpgroups(const Target& target,
                            const Convolution& convolution);
// Only at sizes where they beat cuDNN, and at any size.
Offer OfferSmallTiles(const Target& target, const Convolution& convolution);
Offer OfferTiles(const Target& target, const Convolution& convolution);

Offer OfferDepthwise(const Target& target, const Convolution& convolution);
// What that tries first, for one that is depthwise and not transposed.
Offer OfferDepthwiseTiles(const Target& target, const Convolution& step);

// With as much of the epilogue as cuDNN will take, and with dense copies of
// tensors that have other strides.
Offer OfferCudnn(const Target& target, const Convolution& convolution);

// The rest take only what OfferTiles() does.

// `tiling` is one of the problem's candidates.
absl::Status LaunchTiled(Frame& frame, const Convolution& convolution,
                         const MatMulTiling& tiling);

// Whether the warpgroup kernel can gather these windows from these tensors.
bool SuitsWarpgroups(const Target& target, const Convolution& convolution);

// `tiling` is one of the problem's candidates.
absl::Status LaunchOnWarpgroups(Frame& frame, const Convolution& convolution,
                                const WarpgroupTiling& tiling);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_CONVOLUTION_PATHS_H_
