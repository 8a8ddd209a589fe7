#include "src/kernels/launch/tensor_maps.h"

#include <iterator>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "src/core/cuda/entry_point.h"

namespace graphlease::kernels {
namespace {

// How far the first tap of the last window lies past the last pixel.
int Overhang(const ImageWindows::Axis& axis) {
  return (axis.windows - 1) * axis.stride - axis.pad_before - (axis.extent - 1);
}

// The length is in units of 16 bits.
CUtensorMapSwizzle SwizzleOf(int run_length) {
  if (run_length == 16) return CU_TENSOR_MAP_SWIZZLE_32B;
  return run_length == 32 ? CU_TENSOR_MAP_SWIZZLE_64B
                          : CU_TENSOR_MAP_SWIZZLE_128B;
}

}  // namespace

absl::StatusOr<CUtensorMap> MakeTensorMap(const MappedMatrix& matrix) {
  static const auto& encode =
      *new auto(cuda::FindInDriver<decltype(cuTensorMapEncodeTiled)>(
          "cuTensorMapEncodeTiled"));
  if (!encode.ok()) return encode.status();
  const cuuint64_t extents[] = {static_cast<cuuint64_t>(matrix.run_length),
                                static_cast<cuuint64_t>(matrix.runs)};
  const auto pitch = static_cast<cuuint64_t>(matrix.pitch_bytes);
  const cuuint32_t box[] = {static_cast<cuuint32_t>(matrix.box_run_length),
                            static_cast<cuuint32_t>(matrix.box_runs)};
  const cuuint32_t steps[] = {1, 1};
  CUtensorMap map = {};
  const CUresult result = (*encode)(
      &map,
      matrix.is_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                     : CU_TENSOR_MAP_DATA_TYPE_UINT16,
      2, const_cast<std::byte*>(matrix.first), extents, &pitch, box, steps,
      CU_TENSOR_MAP_INTERLEAVE_NONE,
      SwizzleOf(matrix.box_run_length * (matrix.is_tf32 ? 2 : 1)),
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result == CUDA_SUCCESS) return map;
  return absl::InternalError(absl::StrCat(
      "cuTensorMapEncodeTiled gave error ", static_cast<int>(result), " for ",
      matrix.runs, " runs of ", matrix.run_length, " elements"));
}

bool CanMap(const ImageWindows& windows) {
  const auto fits = [](const ImageWindows::Axis& axis) {
    constexpr int kMaxStride = 8;
    return axis.stride <= kMaxStride &&
           std::in_range<int8_t>(-axis.pad_before) &&
           std::in_range<int8_t>(Overhang(axis)) &&
           std::in_range<uint8_t>((axis.taps - 1) * axis.dilation);
  };
  return fits(windows.rows) && fits(windows.columns);
}

absl::StatusOr<CUtensorMap> MakeTensorMap(const void* images,
                                          const ImageWindows& windows,
                                          int box_channels, int box_windows) {
  static const auto& encode =
      *new auto(cuda::FindInDriver<decltype(cuTensorMapEncodeIm2col)>(
          "cuTensorMapEncodeIm2col"));
  if (!encode.ok()) return encode.status();
  const ImageWindows::Axis& rows = windows.rows;
  const ImageWindows::Axis& columns = windows.columns;
  const cuuint64_t pitch = windows.pixel_pitch;
  const cuuint64_t width = columns.extent;
  const cuuint64_t height = rows.extent;
  // Every list starts with its innermost axis.
  const cuuint64_t extents[] = {windows.channel_bytes / sizeof(uint16_t), width,
                                height,
                                static_cast<cuuint64_t>(windows.images)};
  const cuuint64_t pitches[] = {pitch, pitch * width, pitch * width * height};
  const int first_window[] = {-columns.pad_before, -rows.pad_before};
  const int last_window[] = {Overhang(columns), Overhang(rows)};
  const cuuint32_t steps[] = {1, static_cast<cuuint32_t>(columns.stride),
                              static_cast<cuuint32_t>(rows.stride), 1};
  CUtensorMap map = {};
  const CUresult result = (*encode)(
      &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, std::size(extents),
      const_cast<void*>(images), extents, pitches, first_window, last_window,
      box_channels, box_windows, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
      SwizzleOf(box_channels), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result == CUDA_SUCCESS) return map;
  return absl::InternalError(absl::StrCat(
      "cuTensorMapEncodeIm2col gave error ", static_cast<int>(result),
      " for images of ", height, " by ", width, " pixels"));
}

}  // namespace graphlease::kernels
