// What the launchers of the two warpgroup kernels share.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_LAUNCH_H_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_LAUNCH_H_

#include <cuda.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/kernels/matmul/paths.h"

namespace graphlease::kernels {

inline WarpgroupMatMulParams::Matrix WarpgroupMatrixOf(
    const View& view, const ops::internal::Storage& storage) {
  return {ByteOffset(view), storage.pitch * SizeOf(view.type)};
}

// Its box is a stage of `rows` rows.
absl::StatusOr<CUtensorMap> MapOfA(Frame& frame, const MatMul& matmul,
                                   const ops::internal::Product& product,
                                   const ImageWindows& windows, int rows);
absl::StatusOr<CUtensorMap> MapOfB(Frame& frame, const MatMul& matmul,
                                   const ops::internal::Product& product,
                                   int box_depth, int box_columns);

template <typename Params>
void ShareOutUpcoming(std::span<const std::byte> upcoming, const dim3& grid,
                      Params& params) {
  // More would push out of the cache what is needed sooner.
  constexpr size_t kMaxBytes = size_t{12} << 20;
  constexpr int kLineBytes = 128;
  if (reinterpret_cast<uintptr_t>(upcoming.data()) % kChunkBytes != 0) return;
  params.upcoming = upcoming.data();
  params.upcoming_bytes = static_cast<int>(
      std::min(upcoming.size(), kMaxBytes) / kChunkBytes * kChunkBytes);
  params.upcoming_share = static_cast<int>(
      kLineBytes *
      DivideRoundingUp(params.upcoming_bytes,
                       int64_t{kLineBytes} * grid.x * grid.y * grid.z));
}

// LaunchOnWarpgroups() for a persistent schedule.
absl::Status LaunchPersistent(Frame& frame, const MatMul& matmul,
                              const ops::internal::Product& product,
                              const WarpgroupTiling& tiling,
                              const ImageWindows& windows);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_LAUNCH_H_
