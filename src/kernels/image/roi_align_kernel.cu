#include "src/kernels/image/roi_align_kernel.h"

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

// The two pixels around a sample, along one axis.
struct Neighbours {
  int64_t offsets[2];
  float weights[2];
};

// One axis of a bin.
class Samples {
 public:
  // `axis` is 1 for rows and 2 for columns.
  __device__ Samples(const RoiAlignParams& params, const std::byte* region,
                     int axis, int64_t bin)
      : extent_(params.input_extents[axis]),
        stride_(params.input_strides[axis]) {
    const auto edge = [&](int corner) {
      const std::byte* number =
          region + (2 * corner + 2 - axis) * params.regions_strides[1];
      return __fmul_rn(LoadFloat(number, params.regions_type), params.scale) -
             (params.half_pixel ? 0.5F : 0);
    };
    const float size = edge(1) - edge(0);
    length_ = (params.half_pixel ? size : fmaxf(size, 1)) /
              params.output_extents[axis];
    start_ = edge(0) + bin * length_;
    count_ = params.samples > 0 ? params.samples : fmaxf(ceilf(length_), 0);
  }

  __device__ float count() const { return count_; }

  // False if the sample lies outside the image.
  __device__ bool Find(int sample, Neighbours& found) const {
    float at = start_ + (sample + 0.5F) * length_ / count_;
    if (!(at >= -1 && at <= extent_)) return false;
    at = fminf(fmaxf(at, 0), extent_ - 1);
    const int64_t low = min(static_cast<int64_t>(at), extent_ - 1);
    found = {{low * stride_, min(low + 1, extent_ - 1) * stride_},
             {1 - (at - low), at - low}};
    return true;
  }

 private:
  int64_t extent_;
  int64_t stride_;
  float start_;
  float length_;
  float count_;
};

__global__ void AlignRegions(const std::byte* input, const std::byte* regions,
                             const std::byte* images, std::byte* output,
                             const __grid_constant__ RoiAlignParams params) {
  const int64_t position = GlobalThreadIndex();
  int64_t region = position;
  const int64_t channel = TakeRemainder(region, params.output_extents[3]);
  const int64_t column = TakeRemainder(region, params.output_extents[2]);
  const int64_t row = TakeRemainder(region, params.output_extents[1]);
  AwaitPredecessor();
  if (position >= params.count) return;

  const int64_t image = LoadIndex(
      images + params.images_start + region * params.images_stride,
      params.images_type, params.input_extents[0], params.index_error);
  regions += params.regions_start + region * params.regions_strides[0];
  const Samples rows(params, regions, 1, row);
  const Samples columns(params, regions, 2, column);
  const bool fits =
      fmaxf(rows.count(), columns.count()) <= RoiAlignParams::kMostSamples;
  if (!fits && params.index_error != nullptr) *params.index_error = 1;
  input += params.input_start + image * params.input_strides[0] +
           channel * params.input_strides[3];

  const float count = rows.count() * columns.count();
  float result = params.maximum && count > 0 ? -INFINITY : 0;
  // ONNX takes the maximum of the weighted pixels, and a sample outside is
  // zero.
  const auto take = [&](float term) {
    result = params.maximum ? fmaxf(result, term) : result + term;
  };
  for (int i = 0; fits && image >= 0 && i < rows.count(); ++i) {
    Neighbours y;
    if (!rows.Find(i, y)) {
      take(0);
      continue;
    }
    for (int j = 0; j < columns.count(); ++j) {
      Neighbours x;
      if (!columns.Find(j, x)) {
        take(0);
        continue;
      }
#pragma unroll
      for (int tap = 0; tap < 4; ++tap) {
        take(y.weights[tap / 2] * x.weights[tap % 2] *
             LoadFloat(input + y.offsets[tap / 2] + x.offsets[tap % 2],
                       params.type));
      }
    }
  }
  if (!params.maximum) result /= fmaxf(count, 1);
  StoreFloat(output + params.output_start +
                 position * (params.type == DataType::kFloat32 ? 4 : 2),
             params.type, result);
}

}  // namespace

RoiAlignKernel GetRoiAlignKernel() { return AlignRegions; }

}  // namespace graphlease::kernels
