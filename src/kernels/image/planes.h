// Describes a step's images to the kernels that count in ints.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_PLANES_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_PLANES_H_

#include <optional>

#include "src/kernels/image/plane_layout.h"
#include "src/tensor/sliding_window.h"
#include "src/tensor/view.h"

namespace graphlease::kernels {

// Empty with three spatial axes, or if an image is too large. With one axis it
// is a single row.
std::optional<PlaneLayout> PlaneLayoutOf(const View& image);

// A depthwise filter as one image, with a channel for each of the output's.
View AsImage(const View& filter);

struct PlaneWindow {
  PlaneAxis rows;
  PlaneAxis columns;
};

// Empty with three axes, or unless a coordinate fits an int even some hundred
// windows past the last.
std::optional<PlaneWindow> PlaneWindowOf(const Window& window, const View& in,
                                         const View& out);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_PLANES_H_
