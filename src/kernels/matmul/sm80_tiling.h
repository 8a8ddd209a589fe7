// Which products the tiled kernel takes, and how it shares them out.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_TILING_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_TILING_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "src/kernels/launch/cards.h"
#include "src/kernels/matmul/sm80_kernel.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// All that the speed of a product depends on. No extent is zero.
struct MatMulProblem {
  bool operator==(const MatMulProblem&) const = default;

  DataType type = DataType::kFloat32;
  bool allow_tf32 = true;
  // Whether the elements of a column of b, and not of a row, are adjacent.
  bool b_transposed = false;
  // Whether a library would need a second kernel, for the activation or to
  // check for overflow.
  bool second_pass = false;
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  // The rest describes the epilogue.
  Activation activation = Activation::kNone;
  bool has_residual = false;
  bool has_fp32_result = false;
  // Then n counts both halves.
  bool is_gated = false;
  // As in HasExtendedEpilogue().
  bool is_extended = false;
};

// How many stages a block has.
int64_t StageCount(const MatMulProblem& problem, const MatMulTiling& tiling);

MatMulSharedLayout SharedLayoutOf(const MatMulProblem& problem,
                                  const MatMulTiling& tiling);

// The tilings that the device can run and that are not plainly wasteful.
std::vector<MatMulTiling> CandidateTilings(const MatMulProblem& problem,
                                           const Card& device);

// The candidate that should be fastest, if there is any.
std::optional<MatMulTiling> ChooseTiling(const MatMulProblem& problem,
                                         const Card& device);

// The size rule. tests/benchmarks/matmul_benchmark.cc measures what it and
// ChooseTiling rest on.
bool TilesBeatCublas(const MatMulProblem& problem, const Card& device);

// False for a product so small that its time is all latency. It keeps the
// accuracy of float32 even where TF32 is allowed.
bool Tf32Pays(const MatMulProblem& problem);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM80_TILING_H_
