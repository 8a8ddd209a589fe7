#include "src/kernels/device/access.cuh"
#include "src/kernels/device/prefetch.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/elementwise/comparisons_kernel.h"

namespace graphlease::kernels {
namespace {

using Params = ComparisonParams;
constexpr int kRows = Params::kRows;

// Each call takes kCount rows of this thread's column. Integers wrap.
struct Column {
  template <int kCount>
  __device__ void Load(const Params::Value& value,
                       uint64_t (&results)[kCount]) const {
    if (value.input < 0) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) results[i] = value.constant;
      return;
    }
    const Params::Matrix& matrix = params.matrices[value.input];
    const std::byte* next = firsts[value.input] + column * matrix.column_stride;
    if (matrix.is_bool) {
#pragma unroll
      for (int i = 0; i < kCount; ++i, next += matrix.row_stride)
        results[i] = i < rows && At<uint8_t>(next) != 0 ? 1 : 0;
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i, next += matrix.row_stride)
        results[i] = i < rows ? At<uint64_t>(next) : 0;
    }
  }

  __device__ bool HasRows(const Params::Value& value) const {
    return value.input >= 0 && params.matrices[value.input].row_stride != 0;
  }

  // Loads only once what all rows share.
  template <int kCount>
  __device__ void Spread(const Params::Value& value,
                         uint64_t (&results)[kCount]) const {
    if (kCount > 1 && HasRows(value)) return Load(value, results);
    uint64_t first[1];
    Load(value, first);
#pragma unroll
    for (int i = 0; i < kCount; ++i) results[i] = first[0];
  }

  template <int kCount>
  __device__ void Evaluate(const Params::Side& side,
                           uint64_t (&results)[kCount]) const {
    Spread(side.a, results);
    if (side.b.input >= 0 || side.b.constant != 0) {
      uint64_t others[kCount];
      Spread(side.b, others);
      if (side.adds) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) results[i] += others[i];
      } else {
#pragma unroll
        for (int i = 0; i < kCount; ++i) results[i] -= others[i];
      }
    }
    if (!side.is_absolute) return;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (static_cast<int64_t>(results[i]) < 0) results[i] = -results[i];
    }
  }

  // A bit for each row.
  template <int kCount>
  __device__ uint32_t Compare(const Params::Test& test) const {
    uint64_t left[kCount];
    uint64_t right[kCount];
    Evaluate(test.left, left);
    Evaluate(test.right, right);
    const auto each = [&](auto holds) {
      uint32_t bits = 0;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (holds(static_cast<int64_t>(left[i]),
                  static_cast<int64_t>(right[i])))
          bits |= 1 << i;
      }
      return bits;
    };
    if (test.opcode == Opcode::kEqual)
      return each([](int64_t a, int64_t b) { return a == b; });
    if (test.opcode == Opcode::kLess)
      return each([](int64_t a, int64_t b) { return a < b; });
    return each([](int64_t a, int64_t b) { return a <= b; });
  }

  __device__ uint32_t Run(const Params::Test& test) const {
    return HasRows(test.left.a) || HasRows(test.left.b) ||
                   HasRows(test.right.a) || HasRows(test.right.b)
               ? Compare<kRows>(test)
               : -Compare<1>(test);
  }

  const Params& params;
  // The block's first row of each input.
  const std::byte* const* firsts;
  int64_t column;
  int rows;
};

template <typename Bits>
__device__ void StoreColumn(std::byte* to, int64_t stride, int rows,
                            uint32_t choices, Bits zero, Bits one) {
#pragma unroll
  for (int i = 0; i < kRows; ++i, to += stride) {
    if (i < rows) At<Bits>(to) = (choices >> i & 1) != 0 ? one : zero;
  }
}

__global__ void __launch_bounds__(Params::kThreads)
    CompareToMask(const std::byte* in0, const std::byte* in1,
                  const std::byte* in2, const std::byte* in3,
                  const std::byte* in4, const std::byte* in5, std::byte* output,
                  const __grid_constant__ Params params) {
  __shared__ const std::byte* firsts[Params::kOutput + 1];
  __shared__ uint32_t results[Params::kMaxTests][Params::kThreads];
  const int first_row = blockIdx.x % params.row_blocks * kRows;
  if (threadIdx.x == 0) {
    const std::byte* const buffers[] = {in0, in1, in2, in3, in4, in5, output};
    int64_t offsets[Params::kOutput + 1];
    Locate(params.batch, blockIdx.x / params.row_blocks, offsets);
#pragma unroll
    for (int i = 0; i <= Params::kOutput; ++i) {
      firsts[i] =
          buffers[i] + offsets[i] + first_row * params.matrices[i].row_stride;
    }
  }
  __syncthreads();
  AwaitPredecessor();

  const Params::Matrix& matrix = params.matrices[Params::kOutput];
  const int rows = params.rows - first_row;
  for (int64_t index = blockIdx.y * Params::kThreads + threadIdx.x;
       index < params.columns; index += gridDim.y * Params::kThreads) {
    const Column column = {params, firsts, index, rows};
#pragma unroll 1
    for (int i = 0; i < params.test_count; ++i)
      results[i][threadIdx.x] = column.Run(params.tests[i]);
    uint32_t choices = 0;
#pragma unroll 1
    for (uint64_t left = params.truth; left != 0; left &= left - 1) {
      const int number = __ffsll(static_cast<int64_t>(left)) - 1;
      uint32_t matches = ~0U;
#pragma unroll 1
      for (int i = 0; i < params.test_count; ++i)
        matches &= results[i][threadIdx.x] ^ ((number >> i & 1) - 1);
      choices |= matches;
    }
    std::byte* const to = output + (firsts[Params::kOutput] - output) +
                          index * matrix.column_stride;
    const auto [zero, one] = params.values;
    if (params.output_type == DataType::kBool) {
      StoreColumn<uint8_t>(to, matrix.row_stride, rows, choices, zero != 0,
                           one != 0);
    } else if (params.output_type == DataType::kFloat32) {
      StoreColumn(to, matrix.row_stride, rows, choices, zero, one);
    } else {
      const uint32_t both = PackPair(zero, one, params.output_type);
      StoreColumn<uint16_t>(to, matrix.row_stride, rows, choices, both,
                            both >> 16);
    }
  }
}

__global__ void MakePaddingMask(const std::byte* input, std::byte* output,
                                const __grid_constant__ PaddingMaskParams
                                    params) {
  ReleaseSuccessor();
  const int64_t index = GlobalThreadIndex();
  const bool active = index < params.count;
  input += params.input_start + index * (params.is_bool ? 1 : 8);
  output += params.output_start +
            index * (params.output_type == DataType::kFloat32 ? 4 : 2);
  if (active) PrefetchLine(input);
  AwaitEarlierWork();
  if (!active) return;
  const int64_t element =
      params.is_bool ? At<uint8_t>(input) != 0 : At<int64_t>(input);
  StoreFloat(output, params.output_type,
             element == params.constant ? params.values[1] : params.values[0]);
}

}  // namespace

PaddingMaskKernel GetPaddingMaskKernel() { return MakePaddingMask; }

ComparisonKernel GetComparisonKernel() { return CompareToMask; }

}  // namespace graphlease::kernels
