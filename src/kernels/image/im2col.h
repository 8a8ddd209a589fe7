// Copies of images whose pixels a product can read in aligned chunks.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_IM2COL_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_IM2COL_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "src/kernels/device/image_windows.h"
#include "src/kernels/launch/frame.h"
#include "src/tensor/sliding_window.h"

namespace graphlease::kernels {

// The fewest elements, `count` or more, that make a multiple of 16 bytes.
int64_t WholeChunks(int64_t count, DataType type);

// Of an image with one or two spatial axes. `output` has the counts of windows.
ImageWindows WindowsOf(const View& image, const Window& window,
                       const Dims& output);

// A dense image in scratch whose pixels are whole windows of `image`, with
// zeros up to a `multiple` of elements and to whole chunks. Its size in bytes
// must fit an int.
absl::StatusOr<View> GatherWindows(Frame& frame, const View& image,
                                   const Window& window, const Dims& output,
                                   int64_t multiple = 1);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_IM2COL_H_
