// What the launchers of the warpgroup kernels share.

#ifndef GRAPHLEASE_SRC_KERNELS_LAUNCH_TENSOR_MAPS_H_
#define GRAPHLEASE_SRC_KERNELS_LAUNCH_TENSOR_MAPS_H_

#include <cuda.h>

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "src/kernels/device/image_windows.h"
#include "src/kernels/launch/cards.h"

namespace graphlease::kernels {

// Later architectures dropped the instructions.
inline bool HasWarpgroups(const Card& device) {
  return device.architecture == 90;
}

// A matrix as runs of adjacent elements, and the box that one
// copy takes from it.
struct MappedMatrix {
  // This and the pitch are multiples of 16 bytes.
  const std::byte* first;
  int64_t pitch_bytes;
  int64_t run_length;
  int64_t runs;
  // Of 32, 64 or 128 bytes. The copy swizzles runs of this length.
  int box_run_length;
  int box_runs;
  // The elements are floats, which the copy rounds to TF32, and not 16 bits.
  bool is_tf32 = false;
};

absl::StatusOr<CUtensorMap> MakeTensorMap(const MappedMatrix& matrix);

// Whether the strides, pads and taps fit the fields of a tensor map.
bool CanMap(const ImageWindows& windows);

// One copy takes the same tap and channels of `box_windows` windows.
absl::StatusOr<CUtensorMap> MakeTensorMap(const void* images,
                                          const ImageWindows& windows,
                                          int box_channels, int box_windows);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_LAUNCH_TENSOR_MAPS_H_
