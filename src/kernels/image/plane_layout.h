// Images of one or two spatial axes, for kernels that count in ints.

#ifndef GRAPHLEASE_SRC_KERNELS_IMAGE_PLANE_LAYOUT_H_
#define GRAPHLEASE_SRC_KERNELS_IMAGE_PLANE_LAYOUT_H_

#include <cstdint>

namespace graphlease::kernels {

// In bytes. Every offset within an image fits an int.
struct PlaneLayout {
  constexpr int64_t StartOf(uint32_t index) const {
    return start + index * image;
  }
  constexpr int OffsetOf(int y, int x) const { return y * row + x * column; }

  int64_t start;
  int64_t image;
  int row;
  int column;
  int channel;
};

// A window's taps along one axis.
struct PlaneAxis {
  int input_extent = 1;
  int output_extent = 1;
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  int pad = 0;

  // How many pixels so many adjacent windows cover.
  constexpr int64_t Reach(int64_t windows) const {
    return (windows - 1) * stride + int64_t{taps - 1} * dilation + 1;
  }
  constexpr bool Holds(int pixel) const {
    return static_cast<unsigned>(pixel) < static_cast<unsigned>(input_extent);
  }
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_IMAGE_PLANE_LAYOUT_H_
