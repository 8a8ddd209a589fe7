// A convolution is a product whose a is never stored: its row for a pixel of
// the output is that pixel's window, tap after tap.

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_IMAGE_WINDOWS_H_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_IMAGE_WINDOWS_H_

namespace graphlease::kernels {

// Over images with their channels last, whose size in bytes fits an int. For a
// product their pixels are evenly spaced, and a multiple of 16 bytes.
struct ImageWindows {
  struct Axis {
    int extent = 1;
    int windows = 1;
    int taps = 1;
    int stride = 1;
    int dilation = 1;
    int pad_before = 0;
  };

  int images = 0;
  Axis rows;
  Axis columns;
  // What a tap adds to a row: the pixel's `channel_bytes`, and then zeros. Only
  // a tensor map can supply those.
  int pixel_bytes = 0;
  int channel_bytes = 0;
  // In bytes, from one pixel to the next.
  int pixel_pitch = 0;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_IMAGE_WINDOWS_H_
