#include "src/kernels/reduction/softmax_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

template <DataType kType>
__global__ void __launch_bounds__(kMaxBlockThreads)
    SoftmaxRows(const std::byte* input, std::byte* output,
                const __grid_constant__ SoftmaxParams params) {
  __shared__ float maxima[kWarpSize];
  __shared__ float sums[kWarpSize];
  const int64_t row = RowIndex();
  int64_t offsets[SoftmaxParams::kOperands];
  Locate(params.rows, row, offsets);
  AwaitPredecessor();

  // Threads past the last row still take part in the shuffles.
  const int64_t width = row < params.row_count ? params.width : 0;
  const auto load = [&](int64_t column) {
    return LoadFloat(
        input + offsets[SoftmaxParams::kInput] + column * params.input_stride,
        kType);
  };
  const auto store = [&](int64_t column, float value) {
    StoreFloat(output + offsets[SoftmaxParams::kOutput] +
                   column * params.output_stride,
               kType, value);
  };

  float cached[kSoftmaxCachedElements];
#pragma unroll
  for (int i = 0; i < kSoftmaxCachedElements; ++i) {
    const int column = threadIdx.x + i * blockDim.x;
    cached[i] = column < width ? load(column) : -INFINITY;
  }
  float largest = -INFINITY;
#pragma unroll
  for (const float value : cached) largest = fmaxf(largest, value);
  largest = CombineRow(largest, maxima, MaxOf());

  float sum = 0;
  float powers[kSoftmaxCachedElements];
#pragma unroll
  for (int i = 0; i < kSoftmaxCachedElements; ++i) {
    powers[i] = expf(cached[i] - largest);
    sum += powers[i];
  }
  sum = CombineRow(sum, sums, SumOf());

  const auto store_all = [&](auto result) {
#pragma unroll
    for (int i = 0; i < kSoftmaxCachedElements; ++i) {
      const int column = threadIdx.x + i * blockDim.x;
      if (column < width) store(column, result(i));
    }
  };
  if (params.gives_logarithms) {
    const float logarithm = logf(sum);
    store_all([&](int i) { return cached[i] - largest - logarithm; });
  } else {
    const float inverse = 1 / sum;
    store_all([&](int i) { return powers[i] * inverse; });
  }
}

}  // namespace

SoftmaxKernel SoftmaxKernelFor(DataType type) {
  if (type == DataType::kFloat16) return SoftmaxRows<DataType::kFloat16>;
  if (type == DataType::kBFloat16) return SoftmaxRows<DataType::kBFloat16>;
  return SoftmaxRows<DataType::kFloat32>;
}

}  // namespace graphlease::kernels
