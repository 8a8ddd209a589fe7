#include "src/kernels/image/im2col.h"

#include <cstddef>

#include "src/base/status_macros.h"
#include "src/kernels/image/im2col_kernel.h"
#include "src/kernels/launch/launch_shapes.h"
#include "src/kernels/launch/traversal.h"
#include "src/tensor/row_pitch.h"

namespace graphlease::kernels {

int64_t WholeChunks(int64_t count, DataType type) {
  const int64_t per_chunk = kChunkBytes / SizeOf(type);
  return DivideRoundingUp(count, per_chunk) * per_chunk;
}

ImageWindows WindowsOf(const View& image, const Window& window,
                       const Dims& output) {
  const auto axis_of = [&](size_t i) {
    return ImageWindows::Axis{static_cast<int>(image.dims[i + 1]),
                              static_cast<int>(output[i + 1]),
                              static_cast<int>(window[i].taps),
                              static_cast<int>(window[i].stride),
                              static_cast<int>(window[i].dilation),
                              static_cast<int>(window[i].pad_before)};
  };
  const int size = SizeOf(image.type);
  const auto bytes = static_cast<int>(image.dims.back() * size);
  return {static_cast<int>(image.dims[0]),
          window.size() == 2 ? axis_of(0) : ImageWindows::Axis(),
          axis_of(window.size() - 1),
          bytes,
          bytes,
          static_cast<int>(RowPitch(image).value_or(0) * size)};
}

absl::StatusOr<View> GatherWindows(Frame& frame, const View& image,
                                   const Window& window, const Dims& output,
                                   int64_t multiple) {
  const int size = SizeOf(image.type);
  int64_t row = image.dims.back();
  for (const WindowAxis& axis : window) row *= axis.taps;
  Dims dims = output;
  dims.back() =
      WholeChunks(DivideRoundingUp(row, multiple) * multiple, image.type);
  const size_t bytes = ElementCount(dims) * size;
  GL_ASSIGN_OR_RETURN(View windows, frame.Scratch(image.type, dims));
  const WindowMatrixParams params = {
      .chunks = static_cast<int>(bytes / kChunkBytes),
      .chunks_per_row = static_cast<int>(dims.back() * size / kChunkBytes),
      .windows = WindowsOf(image, window, output),
      .start = ByteOffset(image),
      .image_stride = ByteStride(image, 0),
      .row_stride = ByteStride(image, 1),
      .column_stride = ByteStride(image, -2),
      .channel_stride = ByteStride(image, -1)};
  GL_ASSIGN_OR_RETURN(const LaunchShape shape, FlatShape(params.chunks));
  GL_RETURN_IF_ERROR(frame.recorder().Launch(
      "gather windows", WindowMatrixKernelFor(image.type), shape,
      frame.Read(image), frame.Write(windows), params));
  return windows;
}

}  // namespace graphlease::kernels
