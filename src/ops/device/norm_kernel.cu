#include "src/ops/device/norm_kernel.h"

#include "src/ops/device/access.cuh"
#include "src/ops/device/thread.cuh"

namespace graphlease::kernels {
namespace {

// The addends, the scale and the shift.
constexpr int kInputs = NormParams::kSum;

// Where a thread reads each input. All but the tables' rows are known before
// the predecessor has finished.
struct Cursors {
  __device__ Cursors(const NormParams& params,
                     const int64_t (&offsets)[NormParams::kOperands],
                     const std::byte* const (&buffers)[kInputs], int column,
                     bool active) {
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      const bool table = i < kMaxNormAddends && params.tables[i].present;
      addresses[i] = buffers[i] +
                     (table ? params.tables[i].start : offsets[i]) +
                     column * params.tensors[i].stride;
      wanted[i] = active && params.tensors[i].present;
    }
  }

  __device__ void PickTableRows(
      const NormParams& params, const int64_t (&offsets)[NormParams::kOperands],
      const std::byte* const (&indices)[kMaxNormAddends]) {
#pragma unroll
    for (int i = 0; i < kMaxNormAddends; ++i) {
      const NormParams::Table& table = params.tables[i];
      if (!wanted[i] || !table.present) continue;
      const int64_t entry = LoadIndex(indices[i] + offsets[i], table.index_type,
                                      table.entries, params.index_error);
      addresses[i] += entry * table.entry_stride;
      wanted[i] = entry >= 0;
    }
  }

  const std::byte* addresses[kInputs];
  bool wanted[kInputs];
};

__global__ void __launch_bounds__(kMaxBlockThreads)
    NormalizeQuads(const std::byte* values0, const std::byte* values1,
                   const std::byte* values2, const std::byte* values3,
                   const std::byte* indices0, const std::byte* indices1,
                   const std::byte* indices2, const std::byte* indices3,
                   const std::byte* scale, const std::byte* shift,
                   std::byte* sum, std::byte* output,
                   const __grid_constant__ NormParams params) {
  __shared__ float sums[kWarpSize];
  __shared__ float squares[kWarpSize];
  const int64_t row = RowIndex();
  const int column = 4 * threadIdx.x;
  const bool active = row < params.row_count && column < params.width;
  int64_t offsets[NormParams::kOperands];
  Locate(params.rows, row, offsets);
  Cursors cursors(params, offsets,
                  {values0, values1, values2, values3, scale, shift}, column,
                  active);
  AwaitPredecessor();
  if (params.has_tables)
    cursors.PickTableRows(params, offsets,
                          {indices0, indices1, indices2, indices3});

  uint4 bits[kInputs];
#pragma unroll
  for (int i = 0; i < kInputs; ++i) {
    bits[i] = LoadQuadBits(cursors.addresses[i], params.tensors[i].type,
                           cursors.wanted[i]);
  }
  const auto input = [&](int operand) {
    return QuadFromBits(bits[operand], params.tensors[operand].type);
  };
  const auto store = [&](int operand, std::byte* buffer, const Quad& quad) {
    const NormParams::Tensor& tensor = params.tensors[operand];
    if (!active || !tensor.present) return;
    StoreQuad(buffer + offsets[operand] + column * tensor.stride, tensor.type,
              quad);
  };

  Quad x = input(0);
#pragma unroll
  for (int i = 1; i < kMaxNormAddends; ++i) {
    if (!params.tensors[i].present) break;
    const Quad addend = input(i);
#pragma unroll
    for (int j = 0; j < 4; ++j) x[j] += addend[j];
  }
  store(NormParams::kSum, sum, x);

  if (params.subtract_mean) {
    const float mean = CombineRow(x[0] + x[1] + x[2] + x[3], sums, SumOf()) *
                       params.inverse_width;
#pragma unroll
    for (int j = 0; j < 4; ++j) x[j] = active ? x[j] - mean : 0;
  }
  const float square = x[0] * x[0] + x[1] * x[1] + x[2] * x[2] + x[3] * x[3];
  const float variance =
      CombineRow(square, squares, SumOf()) * params.inverse_width;
  const float factor = rsqrtf(variance + params.epsilon);

  const Quad scales = params.tensors[NormParams::kScale].present
                          ? input(NormParams::kScale)
                          : Quad{1, 1, 1, 1};
  const Quad shifts = input(NormParams::kShift);
#pragma unroll
  for (int j = 0; j < 4; ++j) x[j] = x[j] * factor * scales[j] + shifts[j];
  store(NormParams::kOutput, output, x);
}

__global__ void __launch_bounds__(kMaxBlockThreads)
    NormalizeAnyLayout(const std::byte* values0, const std::byte* values1,
                       const std::byte* values2, const std::byte* values3,
                       const std::byte* indices0, const std::byte* indices1,
                       const std::byte* indices2, const std::byte* indices3,
                       const std::byte* scale, const std::byte* shift,
                       std::byte* sum, std::byte* output,
                       const __grid_constant__ NormParams params) {
  __shared__ float sums[kWarpSize];
  __shared__ float squares[kWarpSize];
  const int64_t row = RowIndex();
  int64_t offsets[NormParams::kOperands];
  Locate(params.rows, row, offsets);
  AwaitPredecessor();

  // Threads past the last row still take part in the shuffles.
  const int64_t width = row < params.row_count ? params.width : 0;
  Cursors cursors(params, offsets,
                  {values0, values1, values2, values3, scale, shift}, 0,
                  width > 0);
  cursors.PickTableRows(params, offsets,
                        {indices0, indices1, indices2, indices3});
  const auto load = [&](int operand, int64_t column, float otherwise) {
    const NormParams::Tensor& tensor = params.tensors[operand];
    return cursors.wanted[operand]
               ? LoadFloat(cursors.addresses[operand] + column * tensor.stride,
                           tensor.type)
               : otherwise;
  };
  const auto load_sum = [&](int64_t column) {
    float total = 0;
#pragma unroll
    for (int i = 0; i < kMaxNormAddends; ++i) total += load(i, column, 0);
    return total;
  };
  const auto store = [&](int operand, std::byte* buffer, int64_t column,
                         float value) {
    const NormParams::Tensor& tensor = params.tensors[operand];
    if (!tensor.present) return;
    StoreFloat(buffer + offsets[operand] + column * tensor.stride, tensor.type,
               value);
  };

  float mean = 0;
  if (params.subtract_mean) {
    for (int64_t column = threadIdx.x; column < width; column += blockDim.x)
      mean += load_sum(column);
    mean = CombineRow(mean, sums, SumOf()) * params.inverse_width;
  }
  float square = 0;
  for (int64_t column = threadIdx.x; column < width; column += blockDim.x) {
    const float deviation = load_sum(column) - mean;
    square += deviation * deviation;
  }
  const float variance =
      CombineRow(square, squares, SumOf()) * params.inverse_width;
  const float factor = rsqrtf(variance + params.epsilon);

  for (int64_t column = threadIdx.x; column < width; column += blockDim.x) {
    const float x = load_sum(column);
    store(NormParams::kSum, sum, column, x);
    store(NormParams::kOutput, output, column,
          (x - mean) * factor * load(NormParams::kScale, column, 1) +
              load(NormParams::kShift, column, 0));
  }
}

}  // namespace

NormKernel QuadNormKernel() { return NormalizeQuads; }

NormKernel GeneralNormKernel() { return NormalizeAnyLayout; }

}  // namespace graphlease::kernels
