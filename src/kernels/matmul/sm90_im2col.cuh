// Copies a tile's windows a stage at a time, on compute capability 9.0, through
// a tensor map in im2col mode.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_IM2COL_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_IM2COL_CUH_

#include <cuda.h>

#include <cstdint>

#include "src/kernels/device/bulk_copy.cuh"
#include "src/kernels/device/image_windows.cuh"
#include "src/kernels/matmul/sm90_kernel.h"

namespace graphlease::kernels {

// A pixel is a whole number of stages.
class WindowBoxes {
 public:
  __device__ void Seek(const ImageWindows& windows, int first_pixel,
                       int first_stage) {
    const Digits pixel = PixelOf(windows, first_pixel);
    image_ = pixel.high;
    top_ = pixel.middle * windows.rows.stride - windows.rows.pad_before;
    left_ = pixel.low * windows.columns.stride - windows.columns.pad_before;
    tap_ = TapOf(windows, first_stage * kStageBytes);
  }

  // The copy goes on from the first window to the next ones, across rows and
  // images, and gives zeros for the padding.
  __device__ void StartNext(const ImageWindows& windows, uint32_t to,
                            const CUtensorMap& map, Barrier barrier) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::"
        "complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::
            "r"(to),
        "l"(&map), "r"(tap_.low / 2), "r"(left_), "r"(top_), "r"(image_),
        "r"(barrier.address),
        "h"(static_cast<uint16_t>(tap_.middle * windows.columns.dilation)),
        "h"(static_cast<uint16_t>(tap_.high * windows.rows.dilation))
        : "memory");
    tap_.Add({.low = kStageBytes}, windows.columns.taps, windows.pixel_bytes);
  }

 private:
  static constexpr int kStageBytes = WarpgroupTiling::kStageBytes;

  int image_ = 0;
  int top_ = 0;
  int left_ = 0;
  Digits tap_ = {};
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_SM90_IM2COL_CUH_
