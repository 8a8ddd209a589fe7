#include "src/kernels/reduction/rows.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "src/kernels/device/indexer.h"
#include "src/kernels/launch/checks.h"
#include "src/kernels/launch/launch_shapes.h"

namespace graphlease::kernels {

Traversal RowsOf(const View& input, const View& output) {
  Traversal rows(Leading(input.dims, input.dims.size() - 1));
  rows.Set(0, input);
  rows.Set(1, output);
  rows.SortBy(0);
  rows.Merge();
  return rows;
}

int64_t ThreadsPerRow(const View& input, int64_t elements_per_thread) {
  constexpr int64_t kManyRows = 8192;
  const int64_t length = input.dims.back();
  if (std::abs(input.strides.back()) > 1 &&
      ElementCount(input.dims) / length >= kManyRows)
    return 1;
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min<int64_t>(
      DivideRoundingUp(length, elements_per_thread), kMaxBlockThreads)));
}

bool HasWholeChunks(const Target& target, const View& input) {
  return input.dims.back() * SizeOf(input.type) % kChunkBytes == 0 &&
         HasAlignedRows(target, input, kChunkBytes);
}

Parts PartsOfRows(const Target& target, const View& input) {
  constexpr int64_t kBlocksPerMultiprocessor = 8;
  // A multiple of any chunk, and enough to be worth a block.
  constexpr int64_t kStretch = 2048;
  const int64_t length = input.dims.back();
  const int64_t wanted = std::max<int64_t>(kBlocksPerMultiprocessor *
                                               target.device().multiprocessors /
                                               (input.count() / length),
                                           1);
  const int64_t span = DivideRoundingUp(length, wanted * kStretch) * kStretch;
  return {DivideRoundingUp(length, span), span};
}

}  // namespace graphlease::kernels
