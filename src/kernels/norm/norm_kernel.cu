#include "src/kernels/norm/norm_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"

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

template <int kQuads>
__global__ void __launch_bounds__(MaxQuadNormThreads(kQuads))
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
  const int column_step = 4 * blockDim.x;
  const bool active = row < params.row_count;
  int64_t offsets[NormParams::kOperands];
  Locate(params.rows, row, offsets);
  Cursors cursors(params, offsets,
                  {values0, values1, values2, values3, scale, shift}, column,
                  active);
  AwaitPredecessor();
  if (params.has_tables)
    cursors.PickTableRows(params, offsets,
                          {indices0, indices1, indices2, indices3});

  const auto for_each_quad = [&](auto function) {
#pragma unroll
    for (int q = 0; q < kQuads; ++q)
      function(q, column + q * column_step < params.width);
  };
  uint4 bits[kInputs][kQuads];
  const auto fetch = [&](int operand) {
    const NormParams::Tensor& tensor = params.tensors[operand];
    for_each_quad([&](int q, bool inside) {
      bits[operand][q] = LoadQuadBits(
          cursors.addresses[operand] + q * column_step * tensor.stride,
          tensor.type, inside && cursors.wanted[operand]);
    });
  };
  // As many inputs as registers allow are on their way before any is needed.
  constexpr int kFetchedEarly = kQuads == 1 ? kInputs : 2;
#pragma unroll
  for (int i = 0; i < kFetchedEarly; ++i) fetch(i);

  Quad x[kQuads] = {};
  const auto combine_with = [&](int operand, auto combine) {
    if (!params.tensors[operand].present) return;
    if (operand >= kFetchedEarly) fetch(operand);
    const auto combine_as = [&](DataType type) {
      for_each_quad([&](int q, bool) {
        const Quad values = QuadFromBits(bits[operand][q], type);
#pragma unroll
        for (int j = 0; j < 4; ++j) x[q][j] = combine(x[q][j], values[j]);
      });
    };
    // One branch for all the quads.
    switch (params.tensors[operand].type) {
      case DataType::kFloat16:
        return combine_as(DataType::kFloat16);
      case DataType::kBFloat16:
        return combine_as(DataType::kBFloat16);
      default:
        return combine_as(DataType::kFloat32);
    }
  };
  const auto for_each_element = [&](auto function) {
    for_each_quad([&](int q, bool inside) {
#pragma unroll
      for (int j = 0; j < 4; ++j) function(x[q][j], inside);
    });
  };
  const auto store = [&](int operand, std::byte* buffer) {
    const NormParams::Tensor& tensor = params.tensors[operand];
    if (!active || !tensor.present) return;
    for_each_quad([&](int q, bool inside) {
      if (!inside) return;
      CheckOverflow(x[q].values, tensor.overflow);
      StoreQuad(buffer + offsets[operand] +
                    (column + q * column_step) * tensor.stride,
                tensor.type, x[q]);
    });
  };

#pragma unroll
  for (int i = 0; i < kMaxNormAddends; ++i) combine_with(i, SumOf());
  store(NormParams::kSum, sum);

  if (params.subtract_mean) {
    float mean = 0;
    for_each_element([&](float value, bool) { mean += value; });
    mean = CombineRow(mean, sums, SumOf()) * params.inverse_width;
    for_each_element(
        [&](float& value, bool inside) { value -= inside ? mean : 0; });
  }
  float square = 0;
  for_each_element([&](float value, bool) { square += value * value; });
  const float variance =
      CombineRow(square, squares, SumOf()) * params.inverse_width;
  const float factor = rsqrtf(variance + params.epsilon);

  for_each_element([&](float& value, bool) { value *= factor; });
  combine_with(NormParams::kScale, [](float a, float b) { return a * b; });
  combine_with(NormParams::kShift, SumOf());
  store(NormParams::kOutput, output);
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
    CheckOverflow(value, tensor.overflow);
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

NormKernel QuadNormKernel(int quads_per_thread) {
  return quads_per_thread == 1 ? NormalizeQuads<1> : NormalizeQuads<kManyQuads>;
}

NormKernel GeneralNormKernel() { return NormalizeAnyLayout; }

}  // namespace graphlease::kernels
