// The ways to compute a MatMul, which Choose() lists. Each takes one
// that has passed its checks and whose output is not empty.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_PATHS_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_PATHS_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/matmul/matmul.h"
#include "src/kernels/matmul/sm80_tiling.h"
#include "src/kernels/matmul/sm90_tiling.h"
#include "src/ops/cublas_product.h"

namespace graphlease::kernels {

inline Dims BatchDims(const View& view) {
  return Leading(view.dims, view.dims.size() - 2);
}

inline int64_t RowCount(const View& view) { return view.dims.end()[-2]; }

// Whether it has a gate, a scale or a residual after its activation. Of the
// paths below, only the persistent kernel and LaunchInTwoPasses() take those.
bool HasExtendedEpilogue(const MatMul& matmul);

// The bare product into scratch, and then an elementwise kernel.
absl::Status LaunchInTwoPasses(Frame& frame, const MatMul& matmul);

// Slow, and takes any view.
absl::Status LaunchGeneral(Frame& frame, const MatMul& matmul);

// The product's extents and storage, without addresses or activation. Empty if
// a view is not a batch of matrices with adjacent elements, or k is zero.
std::optional<ops::internal::Product> ProductOf(const Target& target,
                                                const MatMul& matmul);

// Whether cuBLASLt's own epilogue will not do for the activation.
bool NeedsActivationKernel(const MatMul& matmul);

// Stages bindings. kUnimplemented if cuBLASLt has no kernel for the product.
absl::Status LaunchOnCublas(Frame& frame, const MatMul& matmul,
                            ops::internal::Product product);

MatMulProblem ProblemOf(const Target& target, const MatMul& matmul,
                        const ops::internal::Product& product);

// Whether the tiled kernel can read a and b.
bool SuitsTiles(const Target& target, const MatMul& matmul,
                const ops::internal::Product& product);

struct TiledLaunch {
  LaunchShape shape;
  TiledMatMulParams params;
};

// `tiling` is one of the problem's candidates.
TiledLaunch TiledLaunchOf(const Frame& frame, const MatMul& matmul,
                          const ops::internal::Product& product,
                          const MatMulTiling& tiling);
absl::Status LaunchTiled(Frame& frame, const MatMul& matmul,
                         const ops::internal::Product& product,
                         const MatMulTiling& tiling);

// Whether the warpgroup kernel can read and write the tensors.
bool SuitsWarpgroups(const Target& target, const MatMul& matmul,
                     const ops::internal::Product& product);

// `tiling` is one of the problem's candidates. With `windows`, a starts where
// their images do.
absl::Status LaunchOnWarpgroups(Frame& frame, const MatMul& matmul,
                                const ops::internal::Product& product,
                                const WarpgroupTiling& tiling,
                                const ImageWindows& windows = {});

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_PATHS_H_
