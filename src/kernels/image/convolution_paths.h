// The fast ways to compute a Convolution, which Launch() chooses among. Each
// takes one that has passed its checks and whose output is not empty.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_CONVOLUTION_PATHS_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_CONVOLUTION_PATHS_H_

#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/recorder.h"
#include "src/kernels/image/image.h"
#include "src/kernels/matmul/sm80_tiling.h"
#include "src/kernels/matmul/sm90_tiling.h"

namespace graphlease::kernels {

// Row-major without gaps, whatever the strides of dimensions of one.
bool IsDense(const Layout& layout);

// Whether the output, the bias and the residual are dense, as both ways need.
bool HasDenseResults(const Convolution& convolution);

// The product of its windows and its filter. Empty unless the tiled kernel
// takes this form. All below but TryOnCudnn require one.
std::optional<MatMulProblem> WindowProblemOf(const Convolution& convolution);

// The size rule.
bool TilesBeatCudnn(const MatMulProblem& problem,
                    const internal::DeviceTraits& device);

// `tiling` is one of the problem's candidates.
absl::Status LaunchTiled(Recorder& recorder, const Convolution& convolution,
                         const MatMulTiling& tiling);

// Whether the warpgroup kernel can gather these windows from these tensors.
// After a yes, a replay insists on their alignment.
bool SuitsWarpgroups(Recorder& recorder, const Convolution& convolution);

// `tiling` is one of the problem's candidates.
absl::Status LaunchOnWarpgroups(Recorder& recorder,
                                const Convolution& convolution,
                                const WarpgroupTiling& tiling);

// Whether its pixels are too small to be read in place, as those of RGB are,
// and its windows few enough to be written out.
bool SuitsWindowMatrix(const Convolution& convolution);
absl::Status LaunchOnWindowMatrix(Recorder& recorder,
                                  const Convolution& convolution);

// With as much of the epilogue as cuDNN will take. False means that the
// convolution is still to be done.
absl::StatusOr<bool> TryOnCudnn(Recorder& recorder,
                                const Convolution& convolution);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_CONVOLUTION_PATHS_H_
