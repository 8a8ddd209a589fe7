// Launches the kernel that copies, gathers and scatters share.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_MOVE_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_MOVE_H_

#include <string_view>

#include "absl/status/status.h"
#include "src/kernels/elementwise/move_kernel.h"
#include "src/kernels/launch/frame.h"

namespace graphlease::kernels {

// `from` and `indices` are laid out over the dims of `to`, and all three have
// been checked. `params` describes the indexed axis, if there is one.
absl::Status LaunchMove(Frame& frame, std::string_view name, const View& from,
                        const View* indices, const View& to, MoveParams params);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_MOVE_H_
