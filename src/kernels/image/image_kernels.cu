#include "src/kernels/image/image_kernels.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/activation.cuh"
#include "src/kernels/device/indexer.h"
#include "src/kernels/device/lanes.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

enum Axis { kBatch, kDepth, kHeight, kWidth, kChannel };

struct Index {
  int64_t along[kImageAxes];
};

__device__ Index IndexOf(int64_t position, const ImageLayout& image) {
  Index index;
#pragma unroll
  for (int axis = kChannel; axis > kBatch; --axis)
    index.along[axis] = TakeRemainder(position, image.extents[axis]);
  index.along[kBatch] = position;
  return index;
}

__device__ int64_t OffsetOf(const Index& index, const ImageLayout& image) {
  int64_t offset = image.offset;
#pragma unroll
  for (int axis = 0; axis < kImageAxes; ++axis)
    offset += index.along[axis] * image.strides[axis];
  return offset;
}

// Of the first pixel of this thread's image.
__device__ int64_t CornerOf(const Index& index, int64_t channel,
                            const ImageLayout& image) {
  return image.offset + index.along[kBatch] * image.strides[kBatch] +
         channel * image.strides[kChannel];
}

// The taps of one axis that fall inside the image: `count` of them, from tap
// `first` on in steps of `tap_step`, which read `source` and on.
struct TapRun {
  int64_t count;
  int64_t first;
  int64_t tap_step;
  int64_t source;
  int64_t source_step;
};

// How many multiples of `step`, counting zero, are less than `limit`.
__device__ int64_t MultiplesBelow(int64_t limit, int64_t step) {
  int64_t count = limit > 0 ? limit + step - 1 : 0;
  if (step != 1) TakeRemainder(count, step);
  return count;
}

__device__ TapRun TapsInWindow(const WindowAxis& axis, int64_t window,
                               int64_t extent) {
  const int64_t start = window * axis.stride - axis.pad_before;
  const int64_t first = MultiplesBelow(-start, axis.dilation);
  const int64_t end =
      min(axis.taps, MultiplesBelow(extent - start, axis.dilation));
  return {max(end - first, int64_t{0}), first, 1, start + first * axis.dilation,
          axis.dilation};
}

// For a transposed convolution: the taps by which any of `windows` windows
// reaches `pixel`. They are evenly spaced too.
__device__ TapRun TapsOnPixel(const WindowAxis& axis, int64_t pixel,
                              int64_t windows) {
  TapRun run = {};
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    int64_t window = pixel + axis.pad_before - tap * axis.dilation;
    if (window < 0) break;
    if (TakeRemainder(window, axis.stride) != 0 || window >= windows) continue;
    if (run.count == 0) {
      run.first = tap;
      run.source = window;
    } else if (run.count == 1) {
      run.tap_step = tap - run.first;
      run.source_step = window - run.source;
    }
    ++run.count;
  }
  return run;
}

// A block of elements with one dimension for each spatial axis.
struct Block {
  __device__ const std::byte* Row(int depth, int row) const {
    return start + depth * steps[0] + row * steps[1];
  }

  const std::byte* start;
  int64_t steps[kMaxSpatialAxes];
};

template <DataType kType, bool kTransposed>
__global__ void Convolve(const std::byte* input, const std::byte* filter,
                         const std::byte* bias, const std::byte* residual,
                         std::byte* output,
                         const __grid_constant__ ConvolutionParams params) {
  const int64_t position = GlobalThreadIndex();
  const Index index = IndexOf(position, params.output);
  int64_t group = index.along[kChannel];
  const int64_t member = TakeRemainder(group, params.group_outputs);
  const int64_t first_input = group * params.group_inputs;
  const auto& strides = params.filter.strides;
  Block x = {input + CornerOf(index, first_input, params.input)};
  Block w = {filter + params.filter.offset +
             (kTransposed
                  ? first_input * strides[0] + member * strides[kChannel]
                  : index.along[kChannel] * strides[0])};
  int counts[kMaxSpatialAxes];
#pragma unroll
  for (int i = 0; i < kMaxSpatialAxes; ++i) {
    const int axis = kDepth + i;
    const int64_t extent = params.input.extents[axis];
    const TapRun run =
        kTransposed ? TapsOnPixel(params.window[i], index.along[axis], extent)
                    : TapsInWindow(params.window[i], index.along[axis], extent);
    counts[i] = run.count;
    x.start += run.source * params.input.strides[axis];
    x.steps[i] = run.source_step * params.input.strides[axis];
    w.start += run.first * strides[axis];
    w.steps[i] = run.tap_step * strides[axis];
  }
  AwaitPredecessor();
  if (position >= params.count) return;

  float sum = 0;
  if (params.has_bias)
    sum = LoadFloat(bias + OffsetOf(index, params.bias), kType);
  if (params.has_residual)
    sum += LoadFloat(residual + OffsetOf(index, params.residual), kType);
  const auto dot = [&sum](const std::byte* a, int64_t a_step,
                          const std::byte* b, int64_t b_step, int64_t count) {
#pragma unroll 4
    for (int64_t i = 0; i < count; ++i)
      sum +=
          LoadFloat(a + i * a_step, kType) * LoadFloat(b + i * b_step, kType);
  };
  for (int depth = 0; depth < counts[0]; ++depth) {
    for (int row = 0; row < counts[1]; ++row) {
      if (params.group_inputs == 1) {
        dot(x.Row(depth, row), x.steps[2], w.Row(depth, row), w.steps[2],
            counts[2]);
        continue;
      }
      for (int column = 0; column < counts[2]; ++column) {
        dot(x.Row(depth, row) + column * x.steps[2],
            params.input.strides[kChannel],
            w.Row(depth, row) + column * w.steps[2],
            strides[kTransposed ? 0 : kChannel], params.group_inputs);
      }
    }
  }
  sum = Activated(params.activation, sum);
  CheckOverflow(sum, params.overflow);
  StoreFloat(output + OffsetOf(index, params.output), kType, sum);
}

template <DataType kType, int kLanes>
__global__ void PoolWindows(const std::byte* input, std::byte* output,
                            const __grid_constant__ PoolParams params) {
  const int64_t position = GlobalThreadIndex();
  const Index index = IndexOf(position, params.output);
  Block x = {input + CornerOf(index, index.along[kChannel], params.input)};
  int counts[kMaxSpatialAxes];
  float divisor = 1;
#pragma unroll
  for (int i = 0; i < kMaxSpatialAxes; ++i) {
    const int axis = kDepth + i;
    const WindowAxis& window = params.window[i];
    const int64_t extent = params.input.extents[axis];
    const TapRun run = TapsInWindow(window, index.along[axis], extent);
    counts[i] = run.count;
    x.start += run.source * params.input.strides[axis];
    x.steps[i] = run.source_step * params.input.strides[axis];
    if (params.pooling == Pooling::kMean) divisor *= counts[i];
    if (params.pooling == Pooling::kMeanWithPadding) {
      divisor *= TapsInWindow({window.taps, window.stride, window.dilation},
                              index.along[axis],
                              window.pad_before + extent + window.pad_after)
                     .count;
    }
  }
  AwaitPredecessor();
  if (position >= params.count) return;

  const bool maximum = params.pooling == Pooling::kMax;
  const float identity = maximum ? -INFINITY : 0;
  float result[kLanes];
#pragma unroll
  for (float& value : result) value = identity;
  constexpr int kLoadsInFlight = 4;
  for (int depth = 0; depth < counts[0]; ++depth) {
    for (int row = 0; row < counts[1]; ++row) {
      for (int first = 0; first < counts[2]; first += kLoadsInFlight) {
        Lanes<kType, kLanes> pixels[kLoadsInFlight];
#pragma unroll
        for (int i = 0; i < kLoadsInFlight; ++i) {
          const int column = min(first + i, counts[2] - 1);
          pixels[i] = Lanes<kType, kLanes>::Load(x.Row(depth, row) +
                                                 column * x.steps[2]);
        }
#pragma unroll
        for (int i = 0; i < kLoadsInFlight; ++i) {
#pragma unroll
          for (int lane = 0; lane < kLanes; ++lane) {
            const float value = pixels[i][lane];
            if (maximum) {
              if (value > result[lane] || isnan(value)) result[lane] = value;
            } else if (first + i < counts[2]) {
              result[lane] += value;
            }
          }
        }
      }
    }
  }
  if (divisor > 1) {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) result[lane] /= divisor;
  }
  Lanes<kType, kLanes>::Store(output + OffsetOf(index, params.output), result);
}

struct Tap {
  int64_t offset;
  float weight;
  bool inside;
};

template <DataType kType, int kLanes>
__global__ void ResampleImages(
    const std::byte* input, const std::byte* depth_sources,
    const std::byte* depth_weights, const std::byte* row_sources,
    const std::byte* row_weights, const std::byte* column_sources,
    const std::byte* column_weights, std::byte* output,
    const __grid_constant__ ResampleParams params) {
  const int64_t position = GlobalThreadIndex();
  const Index index = IndexOf(position, params.output);
  input += CornerOf(index, index.along[kChannel], params.input);
  AwaitPredecessor();
  if (position >= params.count) return;

  // Extends `outer`, a tap of the axes before this one.
  const auto extend = [&](const Tap& outer, int axis, int64_t tap,
                          const std::byte* sources,
                          const std::byte* weights) -> Tap {
    const ResampledAxis& tables = params.axes[axis - kDepth];
    if (!tables.has_tables) return outer;
    const auto entry = [&](const TableLayout& table) {
      return table.offset + index.along[axis] * table.row_stride +
             tap * table.tap_stride;
    };
    const int32_t source = At<int32_t>(sources + entry(tables.sources));
    return {outer.offset + source * params.input.strides[axis],
            outer.weight * At<float>(weights + entry(tables.weights)),
            outer.inside && source >= 0 && source < params.input.extents[axis]};
  };
  float sums[kLanes] = {};
  bool inside = true;
  for (int64_t d = 0; d < params.axes[0].taps; ++d) {
    const Tap plane =
        extend({0, 1, true}, kDepth, d, depth_sources, depth_weights);
    for (int64_t h = 0; h < params.axes[1].taps; ++h) {
      const Tap row = extend(plane, kHeight, h, row_sources, row_weights);
      for (int64_t w = 0; w < params.axes[2].taps; ++w) {
        const Tap tap = extend(row, kWidth, w, column_sources, column_weights);
        inside &= tap.inside;
        if (!tap.inside || tap.weight == 0) continue;
        const auto pixel = Lanes<kType, kLanes>::Load(input + tap.offset);
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane)
          sums[lane] += tap.weight * pixel[lane];
      }
    }
  }
#pragma unroll
  for (float& sum : sums) sum = inside ? sum : params.outside;
  CheckOverflow(sums, params.overflow);
  Lanes<kType, kLanes>::Store(output + OffsetOf(index, params.output), sums);
}

template <DataType kType>
ConvolutionKernel ConvolutionKernelOf(bool transposed) {
  return transposed ? Convolve<kType, true> : Convolve<kType, false>;
}

template <DataType kType>
PoolKernel PoolKernelOf(int lanes) {
  return lanes == 4 ? PoolWindows<kType, 4> : PoolWindows<kType, 1>;
}

template <DataType kType>
ResampleKernel ResampleKernelOf(int lanes) {
  return lanes == 4 ? ResampleImages<kType, 4> : ResampleImages<kType, 1>;
}

}  // namespace

ConvolutionKernel ConvolutionKernelFor(DataType type, bool transposed) {
  if (type == DataType::kFloat16)
    return ConvolutionKernelOf<DataType::kFloat16>(transposed);
  if (type == DataType::kBFloat16)
    return ConvolutionKernelOf<DataType::kBFloat16>(transposed);
  return ConvolutionKernelOf<DataType::kFloat32>(transposed);
}

PoolKernel PoolKernelFor(DataType type, int lanes) {
  if (type == DataType::kFloat16)
    return PoolKernelOf<DataType::kFloat16>(lanes);
  if (type == DataType::kBFloat16)
    return PoolKernelOf<DataType::kBFloat16>(lanes);
  return PoolKernelOf<DataType::kFloat32>(lanes);
}

ResampleKernel ResampleKernelFor(DataType type, int lanes) {
  if (type == DataType::kFloat16)
    return ResampleKernelOf<DataType::kFloat16>(lanes);
  if (type == DataType::kBFloat16)
    return ResampleKernelOf<DataType::kBFloat16>(lanes);
  return ResampleKernelOf<DataType::kFloat32>(lanes);
}

}  // namespace graphlease::kernels
