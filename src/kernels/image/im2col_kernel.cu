#include "src/kernels/image/im2col_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/image_windows.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

template <typename Word>
__global__ void GatherWindows(const std::byte* input, std::byte* output,
                              const __grid_constant__ WindowMatrixParams
                                  params) {
  constexpr int kWords = kChunkBytes / sizeof(Word);
  const ImageWindows& windows = params.windows;
  const ImageWindows::Axis& rows = windows.rows;
  const ImageWindows::Axis& columns = windows.columns;
  const auto position = static_cast<unsigned>(GlobalThreadIndex());
  const Digits pixel = PixelOf(windows, position / params.chunks_per_row);
  Digits tap = TapOf(windows, position % params.chunks_per_row * kChunkBytes);
  const unsigned top = pixel.middle * rows.stride - rows.pad_before;
  const unsigned left = pixel.low * columns.stride - columns.pad_before;
  input += params.start + pixel.high * params.image_stride;
  AwaitPredecessor();
  if (position >= params.chunks) return;

  Packed<Word, kWords> chunk = {};
#pragma unroll
  for (int i = 0; i < kWords; ++i) {
    // Those before the image wrap around to beyond it.
    const unsigned y = top + tap.high * rows.dilation;
    const unsigned x = left + tap.middle * columns.dilation;
    const unsigned channel = tap.low / sizeof(Word);
    if (tap.high < rows.taps && y < rows.extent && x < columns.extent) {
      chunk[i] =
          At<Word>(input + y * params.row_stride + x * params.column_stride +
                   channel * params.channel_stride);
    }
    tap.Add({.low = sizeof(Word)}, columns.taps, windows.pixel_bytes);
  }
  At<Packed<Word, kWords>>(output + position * sizeof(chunk)) = chunk;
}

}  // namespace

WindowMatrixKernel WindowMatrixKernelFor(DataType type) {
  return SizeOf(type) == 4 ? GatherWindows<uint32_t> : GatherWindows<uint16_t>;
}

}  // namespace graphlease::kernels
