// Grids and blocks. Every shape from here takes a programmatic edge, so its
// kernel must call AwaitPredecessor().

#ifndef GRAPHLEASE_SRC_KERNELS_LAUNCH_LAUNCH_SHAPES_H_
#define GRAPHLEASE_SRC_KERNELS_LAUNCH_LAUNCH_SHAPES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "graphlease/recorder.h"

namespace graphlease::kernels {

constexpr int64_t DivideRoundingUp(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

// Fails if a grid cannot hold so many blocks.
absl::StatusOr<LaunchShape> BlockShape(int64_t blocks, dim3 block);

// At least `threads` threads in one dimension.
absl::StatusOr<LaunchShape> FlatShape(int64_t threads);

// A block's x counts the threads of a row: `threads_per_row` or more, as far as
// a block allows. They are whole warps, or a power of two within a warp, and
// only then does the block's y count several rows.
absl::StatusOr<LaunchShape> RowShape(int64_t rows, int64_t threads_per_row);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_LAUNCH_LAUNCH_SHAPES_H_
