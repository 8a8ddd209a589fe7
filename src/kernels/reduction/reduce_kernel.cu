#include "src/kernels/reduction/reduce_kernel.h"

#include <limits>
#include <type_traits>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/arithmetic.cuh"
#include "src/kernels/device/lanes.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

template <typename T, typename Accumulator>
__device__ Accumulator IdentityOf(Reduction reduction) {
  if (reduction == Reduction::kProduct) return 1;
  if (reduction != Reduction::kMax && reduction != Reduction::kMin) return 0;
  const bool lowest = reduction == Reduction::kMax;
  if constexpr (std::is_integral_v<T>) {
    return lowest ? std::numeric_limits<T>::lowest()
                  : std::numeric_limits<T>::max();
  } else {
    return lowest ? -INFINITY : INFINITY;
  }
}

template <typename Accumulator>
__device__ Accumulator Combine(Reduction reduction, Accumulator a,
                               Accumulator b) {
  // Integers wrap, which only unsigned arithmetic promises.
  using Number = std::conditional_t<std::is_integral_v<Accumulator>, uint64_t,
                                    Accumulator>;
  if (reduction == Reduction::kMax) return Larger(a, b);
  if (reduction == Reduction::kMin) return Smaller(a, b);
  const Number x = a;
  const Number y = b;
  return reduction == Reduction::kProduct ? x * y : x + y;
}

template <typename Accumulator>
__device__ void Finish(Accumulator total, const ReduceParams& params,
                       std::byte* output) {
  const bool mean = params.reduction == Reduction::kMean;
  if (mean && (params.divisor != 0 || !std::is_integral_v<Accumulator>)) {
    total /= static_cast<Accumulator>(params.divisor);
  }
  if constexpr (std::is_integral_v<Accumulator>) {
    StoreInteger(output, params.output_type, total);
  } else if constexpr (std::is_same_v<Accumulator, float>) {
    StoreFloat(output, params.output_type, total);
  } else {
    At<double>(output) = total;
  }
}

// Adjacent bools, as one element of their row.
struct alignas(kChunkBytes) BoolChunk {
  uint32_t words[kChunkBytes / 4];
};

template <typename Accumulator, typename T>
__device__ Accumulator ValueOf(const T& element, Reduction reduction) {
  if constexpr (std::is_same_v<T, BoolChunk>) {
    int count = 0;
#pragma unroll
    for (const uint32_t word : element.words)
      count += __popc(__vsetne4(word, 0));
    if (reduction == Reduction::kSum || reduction == Reduction::kMean)
      return count;
    return reduction == Reduction::kMax ? count > 0 : count == kChunkBytes;
  } else {
    return static_cast<Accumulator>(element);
  }
}

template <typename T, typename Accumulator>
__global__ void __launch_bounds__(kMaxBlockThreads)
    ReduceRows(const std::byte* input, std::byte* output,
               const __grid_constant__ ReduceParams params) {
  __shared__ Accumulator totals[kMaxBlockThreads];
  const bool across = params.rows_along_x;
  const int lane = across ? threadIdx.y : threadIdx.x;
  const int lanes = across ? blockDim.y : blockDim.x;
  const int64_t row = across ? GlobalThreadIndex() : RowIndex();
  int64_t offsets[ReduceParams::kOperands];
  Locate(params.rows, row, offsets);
  AwaitPredecessor();

  const bool active = row < params.row_count;
  const int64_t begin = blockIdx.y * params.part_length;
  const int64_t end =
      active ? min(begin + params.part_length, params.length) : 0;
  input += offsets[ReduceParams::kInput];
  using Element = std::conditional_t<std::is_same_v<T, BoolChunk>, bool, T>;
  const Accumulator identity =
      IdentityOf<Element, Accumulator>(params.reduction);
  Accumulator total = identity;
  constexpr int kLoadsInFlight = 4;
#pragma unroll 1
  for (int64_t first = begin + lane; first < end;
       first += kLoadsInFlight * lanes) {
    T values[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      values[i] =
          At<T>(input + min(first + i * lanes, end - 1) * params.stride);
    }
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      total = Combine(params.reduction, total,
                      first + i * lanes < end
                          ? ValueOf<Accumulator>(values[i], params.reduction)
                          : identity);
    }
  }

  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  const int lane_stride = across ? blockDim.x : 1;
#pragma unroll 1
  for (int half = lanes / 2; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) totals[thread] = total;
    __syncthreads();
    if (lane < half)
      total =
          Combine(params.reduction, total, totals[thread + half * lane_stride]);
  }
  if (active && lane == 0) {
    Finish(total, params,
           output + offsets[ReduceParams::kOutput] +
               blockIdx.y * params.output_part_stride);
  }
}

// Makes the reduction a constant.
template <typename Function>
__device__ void ForReduction(Reduction reduction, Function function) {
  if (reduction == Reduction::kMax) return function(Reduction::kMax);
  if (reduction == Reduction::kMin) return function(Reduction::kMin);
  if (reduction == Reduction::kProduct) return function(Reduction::kProduct);
  function(Reduction::kSum);
}

template <DataType kType>
__global__ void __launch_bounds__(kMaxBlockThreads)
    ReduceChunks(const std::byte* input, std::byte* output,
                 const __grid_constant__ ReduceParams params) {
  constexpr int kLanes = kChunkBytes / SizeOf(kType);
  using Chunk = Lanes<kType, kLanes>;
  // For each lane that has a result, a float of each thread.
  extern __shared__ float shared_totals[];
  const bool across = params.rows_along_x;
  const int member = across ? threadIdx.y : threadIdx.x;
  const int members = across ? blockDim.y : blockDim.x;
  const int64_t row = across ? GlobalThreadIndex() : RowIndex();
  int64_t offsets[ReduceParams::kOperands];
  Locate(params.rows, row, offsets);
  const bool active = row < params.row_count;
  const int64_t begin = blockIdx.y * params.part_length;
  const int64_t end =
      active ? min(begin + params.part_length, params.length) : 0;
  const int64_t step = members * params.stride;
  input += offsets[ReduceParams::kInput] + (begin + member) * params.stride;
  AwaitPredecessor();

  float totals[kLanes];
  const int results = params.chunks_cross_rows ? kLanes : 1;
  const auto for_results = [&](auto function) {
    function(0);
    if (results == 1) return;
#pragma unroll
    for (int lane = 1; lane < kLanes; ++lane) function(lane);
  };
  ForReduction(params.reduction, [&](Reduction reduction) {
#pragma unroll
    for (float& total : totals) total = IdentityOf<float, float>(reduction);
    constexpr int kLoadsInFlight = 4;
#pragma unroll 1
    for (int64_t left = end - begin - member; left > 0;
         left -= kLoadsInFlight * members) {
      Chunk chunks[kLoadsInFlight] = {};
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i, input += step) {
        if (i * members < left) chunks[i] = Chunk::Load(input);
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        if (i * members >= left) break;
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane)
          totals[lane] = Combine(reduction, totals[lane], chunks[i][lane]);
      }
    }
    if (results == 1) {
#pragma unroll
      for (int lane = 1; lane < kLanes; ++lane)
        totals[0] = Combine(reduction, totals[0], totals[lane]);
    }

    const int threads = blockDim.x * blockDim.y;
    float* const own = shared_totals + threadIdx.y * blockDim.x + threadIdx.x;
    const int member_stride = across ? blockDim.x : 1;
#pragma unroll 1
    for (int half = members / 2; half > 0; half /= 2) {
      if (member >= half && member < 2 * half)
        for_results([&](int lane) { own[lane * threads] = totals[lane]; });
      __syncthreads();
      if (member >= half) continue;
      for_results([&](int lane) {
        totals[lane] = Combine(reduction, totals[lane],
                               own[lane * threads + half * member_stride]);
      });
    }
  });
  if (!active || member != 0) return;
  output +=
      offsets[ReduceParams::kOutput] + blockIdx.y * params.output_part_stride;
  for_results([&](int lane) {
    Finish(totals[lane], params, output + lane * params.output_lane_stride);
  });
}

}  // namespace

ReduceKernel ChunkReduceKernelFor(DataType input_type) {
  if (input_type == DataType::kBool) return ReduceRows<BoolChunk, int64_t>;
  if (input_type == DataType::kFloat16) return ReduceChunks<DataType::kFloat16>;
  if (input_type == DataType::kBFloat16)
    return ReduceChunks<DataType::kBFloat16>;
  return ReduceChunks<DataType::kFloat32>;
}

ReduceKernel ReduceKernelFor(DataType input_type) {
  switch (input_type) {
    case DataType::kBool:
      return ReduceRows<bool, int64_t>;
    case DataType::kInt8:
      return ReduceRows<int8_t, int64_t>;
    case DataType::kUInt8:
      return ReduceRows<uint8_t, int64_t>;
    case DataType::kInt16:
      return ReduceRows<int16_t, int64_t>;
    case DataType::kUInt16:
      return ReduceRows<uint16_t, int64_t>;
    case DataType::kInt32:
      return ReduceRows<int32_t, int64_t>;
    case DataType::kUInt32:
      return ReduceRows<uint32_t, int64_t>;
    case DataType::kInt64:
      return ReduceRows<int64_t, int64_t>;
    case DataType::kUInt64:
      return ReduceRows<uint64_t, uint64_t>;
    case DataType::kFloat16:
      return ReduceRows<__half, float>;
    case DataType::kBFloat16:
      return ReduceRows<__nv_bfloat16, float>;
    case DataType::kFloat32:
      return ReduceRows<float, float>;
    case DataType::kFloat64:
      return ReduceRows<double, double>;
  }
  return nullptr;
}

}  // namespace graphlease::kernels
