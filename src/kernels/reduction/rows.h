// Divides work along the last axis among threads.

#ifndef GRAPHLEASE_SRC_KERNELS_REDUCTION_ROWS_H_
#define GRAPHLEASE_SRC_KERNELS_REDUCTION_ROWS_H_

#include <cstdint>

#include "src/kernels/launch/frame.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {

// The rows of `input` as operand 0, and as operand 1 those of `output`. They
// come in the order of the input's memory.
Traversal RowsOf(const View& input, const View& output);

// A power of two. It is one for rows that lie side by side and are enough to
// fill the device, so that adjacent threads read adjacent elements.
int64_t ThreadsPerRow(const View& input, int64_t elements_per_thread);

// Whether every row consists of aligned chunks.
bool HasWholeChunks(const Target& target, const View& input);

// Longer rows do not fit the registers of a block.
inline constexpr int64_t kLongRow = 8192;

struct Parts {
  int64_t count;
  // The elements of each but the last.
  int64_t span;
};

// Cuts each row into enough parts to fill the card with a block for each. With
// many rows that is one.
Parts PartsOfRows(const Target& target, const View& input);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_REDUCTION_ROWS_H_
