// Launches copies that transpose.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_TRANSPOSE_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_TRANSPOSE_H_

#include "absl/status/status.h"
#include "src/kernels/launch/frame.h"

namespace graphlease::kernels {

// Whether two views of one type and equal dims have adjacent elements along
// different axes, both long enough to be worth a tile.
bool SuitsTiles(const View& from, const View& to);

// The views have been checked, and suit tiles.
absl::Status LaunchTranspose(Frame& frame, const View& from, const View& to);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_TRANSPOSE_H_
