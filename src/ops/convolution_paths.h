// The fast ways to compute a Convolution, which Launch() chooses among. Each
// takes one that has passed its checks and whose output is not empty.

#ifndef GRAPHLEASE_SRC_OPS_CONVOLUTION_PATHS_H_
#define GRAPHLEASE_SRC_OPS_CONVOLUTION_PATHS_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphlease/recorder.h"
#include "src/ops/image.h"
#include "src/ops/matmul_tiling.h"

namespace graphlease::kernels {

// Row-major without gaps, whatever the strides of dimensions of one.
bool IsDense(const Layout& layout);

// Whether the output, the bias and the residual are dense, as both ways need.
bool HasDenseResults(const Convolution& convolution);

// The product of its windows and its filter. Empty if the tiled kernel does not
// take this form.
std::optional<MatMulProblem> TiledProblemOf(const Convolution& convolution);

// The size rule.
bool TilesBeatCudnn(const MatMulProblem& problem,
                    const internal::DeviceTraits& device);

// `tiling` is one of the problem's candidates.
absl::Status LaunchTiled(Recorder& recorder, const Convolution& convolution,
                         const MatMulTiling& tiling);

// With as much of the epilogue as cuDNN will take. False means that the
// convolution is still to be done.
absl::StatusOr<bool> TryOnCudnn(Recorder& recorder,
                                const Convolution& convolution);

// A dense copy in scratch, with zeros after each pixel up to `channels`, which
// make a multiple of 16 bytes.
absl::StatusOr<Input> PadChannels(Recorder& recorder, const Input& image,
                                  int64_t channels);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_OPS_CONVOLUTION_PATHS_H_
