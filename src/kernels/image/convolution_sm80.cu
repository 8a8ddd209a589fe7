#include "src/kernels/image/convolution_sm80.h"

#include "src/kernels/device/image_windows.cuh"
#include "src/kernels/matmul/sm80_block.cuh"

namespace graphlease::kernels {
namespace {

// Copies a thread's share of the windows, with zeros for the padding and for
// what lies past the end of k.
class WindowCopier {
 public:
  __device__ WindowCopier(const std::byte* image, const ImageWindows& windows,
                          const MatMulTile& tile, int stage_bytes,
                          int first_byte, int bytes)
      : image_(image),
        windows_(windows),
        share_(0, stage_bytes),
        copies_(share_.ChunksWithin(tile.rows)),
        stage_bytes_(stage_bytes),
        first_pixel_(PixelOf(windows, tile.first_row + share_.run)),
        pixel_step_(PixelOf(windows, share_.runs_at_once)),
        tap_step_(TapOf(windows, stage_bytes)),
        tap_(TapOf(windows, first_byte + share_.byte)),
        bytes_left_(bytes - share_.byte) {}

  __device__ void StartNext(std::byte* slot) {
    const ImageWindows::Axis& rows = windows_.rows;
    const ImageWindows::Axis& columns = windows_.columns;
    const unsigned top = tap_.high * rows.dilation - rows.pad_before;
    const unsigned left = tap_.middle * columns.dilation - columns.pad_before;
    Digits pixel = first_pixel_;
    int to = share_.first_place;
#pragma unroll 2
    for (int i = 0; i < copies_; ++i) {
      // Those before the image wrap around to beyond it.
      const unsigned y = top + pixel.middle * rows.stride;
      const unsigned x = left + pixel.low * columns.stride;
      const unsigned source =
          (pixel.high * rows.extent + y) * columns.extent + x;
      StartChunkCopy(slot + to,
                     image_ + (source * windows_.pixel_pitch + tap_.low),
                     bytes_left_ > 0 && y < rows.extent && x < columns.extent);
      pixel.Add(pixel_step_, rows.windows, columns.windows);
      to = share_.PlaceAfter(to);
    }
    tap_.Add(tap_step_, columns.taps, windows_.pixel_bytes);
    bytes_left_ -= stage_bytes_;
  }

 private:
  const std::byte* const image_;
  const ImageWindows& windows_;
  const ChunkShare<false> share_;
  const int copies_;
  const int stage_bytes_;
  const Digits first_pixel_;
  const Digits pixel_step_;
  const Digits tap_step_;
  Digits tap_;
  int bytes_left_;
};

template <MmaMode kMode, int kWarpRows>
__global__ void __launch_bounds__(MatMulTiling::kMaxWarps* kWarpSize, 2)
    ConvolveTiles(const std::byte* input, const std::byte* filter,
                  const std::byte* bias, const std::byte* residual,
                  std::byte* output,
                  const __grid_constant__ TiledMatMulParams params,
                  const __grid_constant__ ImageWindows windows) {
  const auto copier_of_a = [&](const MatMulTile& tile, int first_byte,
                               int bytes) {
    return WindowCopier(input + params.a.start, windows, tile,
                        params.tiling.stage_bytes, first_byte, bytes);
  };
  MultiplyBlock<kMode, true, kWarpRows>(copier_of_a, filter, bias, residual,
                                        output, params);
}

template <MmaMode kMode>
TiledConvolutionKernel KernelOf(int warp_rows) {
  return warp_rows == 16 ? ConvolveTiles<kMode, 16> : ConvolveTiles<kMode, 32>;
}

}  // namespace

TiledConvolutionKernel TiledConvolutionKernelFor(DataType type, bool allow_tf32,
                                                 int warp_rows) {
  if (type == DataType::kFloat16) return KernelOf<MmaMode::kFloat16>(warp_rows);
  if (type == DataType::kBFloat16)
    return KernelOf<MmaMode::kBFloat16>(warp_rows);
  return allow_tf32 ? KernelOf<MmaMode::kTf32>(warp_rows)
                    : KernelOf<MmaMode::kSplitTf32>(warp_rows);
}

}  // namespace graphlease::kernels
