#include "src/kernels/launch/launch_shapes.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "absl/strings/str_cat.h"
#include "src/kernels/device/indexer.h"

namespace graphlease::kernels {
namespace {

// Small, so that a small problem reaches many multiprocessors.
constexpr int kBlockThreads = 128;

}  // namespace

absl::StatusOr<LaunchShape> BlockShape(int64_t blocks, dim3 block) {
  if (blocks > std::numeric_limits<int32_t>::max()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a kernel would need ", blocks,
                     " blocks, more than a grid holds; use a smaller batch"));
  }
  return LaunchShape{
      .grid = dim3(blocks), .block = block, .waits_on_predecessor = true};
}

absl::StatusOr<LaunchShape> FlatShape(int64_t threads) {
  return BlockShape(DivideRoundingUp(threads, kBlockThreads), kBlockThreads);
}

absl::StatusOr<LaunchShape> RowShape(int64_t rows, int64_t threads_per_row) {
  const unsigned threads = std::min<int64_t>(threads_per_row, kMaxBlockThreads);
  if (threads > kWarpSize)
    return BlockShape(rows, DivideRoundingUp(threads, kWarpSize) * kWarpSize);
  const unsigned lanes = std::bit_ceil(threads);
  const dim3 block(lanes, kBlockThreads / lanes);
  return BlockShape(DivideRoundingUp(rows, block.y), block);
}

}  // namespace graphlease::kernels
