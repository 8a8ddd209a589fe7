// Walks over the pixels and the taps of ImageWindows.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_IMAGE_WINDOWS_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_IMAGE_WINDOWS_CUH_

#include "src/kernels/device/image_windows.h"

namespace graphlease::kernels {

// A number as three digits, of which the last two have radices of their own.
// Stepping through such numbers needs no division.
struct Digits {
  __device__ static Digits Of(unsigned value, unsigned middle_radix,
                              unsigned low_radix) {
    return {static_cast<int>(value / low_radix / middle_radix),
            static_cast<int>(value / low_radix % middle_radix),
            static_cast<int>(value % low_radix)};
  }

  __device__ void Add(const Digits& step, int middle_radix, int low_radix) {
    low += step.low;
    middle += step.middle + (low >= low_radix);
    high += step.high + (middle >= middle_radix);
    if (low >= low_radix) low -= low_radix;
    if (middle >= middle_radix) middle -= middle_radix;
  }

  int high;
  int middle;
  int low;
};

// The image, row and column of a pixel of the output.
__device__ inline Digits PixelOf(const ImageWindows& windows, int index) {
  return Digits::Of(index, windows.rows.windows, windows.columns.windows);
}

// The row and column of a tap, and a byte of its pixel.
__device__ inline Digits TapOf(const ImageWindows& windows, int byte) {
  return Digits::Of(byte, windows.columns.taps, windows.pixel_bytes);
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_IMAGE_WINDOWS_CUH_
