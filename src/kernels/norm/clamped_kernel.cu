#include "src/kernels/norm/clamped_kernel.h"

#include <cmath>

#include "src/kernels/device/prefetch.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/norm/share.cuh"

namespace graphlease::kernels {
namespace {

using Params = ClampedNormParams;
constexpr int kMaxThreads = ResidualNormParams::kMaxThreads;

template <int kChunks>
using Row = Share<DataType::kFloat16, kChunks>;

struct Buffers {
  const std::byte* input;
  const std::byte* scale;
  const std::byte* shift;
  std::byte* sum;
  std::byte* output;
};

// The whole block calls it.
template <int kChunks>
__device__ Magnitude NormalizeGroup(const Params& params,
                                    const Buffers& buffers, int64_t group,
                                    bool is_infinite) {
  using Own = Row<kChunks>;
  constexpr int kCount = kChunks * kShareChunkElements;
  const ResidualNormParams& rows = params.rows;
  // The last rows are the likeliest to be in the L2 cache still.
  const int64_t row = rows.row_count - 1 - (group * blockDim.y + threadIdx.y);
  const int chunks = row >= 0 ? ChunksWithin<kChunks>(rows.row_chunks) : 0;
  Own inputs;
  inputs.Load(buffers.input + Own::Start(rows.first, row), chunks, 0);
  float x[kCount];
  float largest = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    x[i] = inputs[i];
    largest = fmaxf(largest, fabsf(x[i]));
  }
  Magnitude found = Magnitude::kModerate;
  if (__syncthreads_or(largest > params.moderate) != 0) {
    is_infinite = __syncthreads_or(is_infinite || largest == INFINITY) != 0;
    found = is_infinite ? Magnitude::kInfinite : Magnitude::kHuge;
    const float low = params.lows[is_infinite];
    const float high = params.highs[is_infinite];
#pragma unroll
    for (float& value : x)
      value = value < low ? low : value > high ? high : value;
  }
  Own::Store(x, buffers.sum + Own::Start(rows.sum, row), chunks);

  const float factor = CenterRow<kChunks>(rows, chunks, x);
  Own terms;
  terms.Load(buffers.scale + Own::Start(rows.scale, 0),
             rows.scale.present ? chunks : 0, 1);
#pragma unroll
  for (int i = 0; i < kCount; ++i) x[i] = x[i] * factor * terms[i];
  if (rows.shift.present) {
    terms.Load(buffers.shift + Own::Start(rows.shift, 0), chunks, 0);
#pragma unroll
    for (int i = 0; i < kCount; ++i) x[i] += terms[i];
  }
  Own::Store(x, buffers.output + Own::Start(rows.output, row), chunks);
  return found;
}

__device__ int ThreadInBlock() {
  return threadIdx.y * blockDim.x + threadIdx.x;
}

template <int kChunks>
__global__ void __launch_bounds__(kMaxThreads, 4)
    ClampAndNormalize(const std::byte* input, const std::byte* scale,
                      const std::byte* shift, std::byte* sum, std::byte* output,
                      const __grid_constant__ Params params) {
  constexpr int kLineChunks = 8;
  const ResidualNormParams& rows = params.rows;
  ReleaseSuccessor();
  if (const int chunk = ThreadInBlock() * kLineChunks;
      blockIdx.x == 0 && chunk < rows.row_chunks) {
    if (rows.scale.present) PrefetchLine(scale + rows.scale.start + 16 * chunk);
    if (rows.shift.present) PrefetchLine(shift + rows.shift.start + 16 * chunk);
  }
  AwaitEarlierWork();
  const Magnitude found = NormalizeGroup<kChunks>(
      params, {input, scale, shift, sum, output}, blockIdx.x, false);
  if (params.found != nullptr && ThreadInBlock() == 0)
    params.found[blockIdx.x] = found;
}

__device__ Magnitude FoundIn(const Params& params, int64_t group) {
  return static_cast<Magnitude>(
      __ldcg(reinterpret_cast<const uint8_t*>(params.found + group)));
}

// The whole block calls it.
__device__ bool AnyHas(const Params& params, int64_t begin, int64_t end,
                       Magnitude wanted) {
  bool any = false;
  for (int64_t group = begin + ThreadInBlock(); group < end;
       group += blockDim.x * blockDim.y)
    any |= FoundIn(params, group) == wanted;
  return __syncthreads_or(any) != 0;
}

template <int kChunks>
__global__ void __launch_bounds__(kMaxThreads)
    Reclamp(const std::byte* input, const std::byte* scale,
            const std::byte* shift, std::byte* sum, std::byte* output,
            const __grid_constant__ Params params) {
  const int64_t each = (params.groups - 1) / gridDim.x + 1;
  const int64_t begin = blockIdx.x * each;
  const int64_t end = min(begin + each, int64_t{params.groups});
  AwaitPredecessor();
  if (!AnyHas(params, begin, end, Magnitude::kHuge) ||
      !AnyHas(params, 0, params.groups, Magnitude::kInfinite))
    return;
#pragma unroll 1
  for (int64_t group = begin; group < end; ++group) {
    if (FoundIn(params, group) != Magnitude::kHuge) continue;
    NormalizeGroup<kChunks>(params, {input, scale, shift, sum, output}, group,
                            true);
  }
}

}  // namespace

ClampedNormKernel ClampingKernelFor(int thread_chunks) {
  constexpr ClampedNormKernel kKernels[ResidualNormParams::kMaxThreadChunks] = {
      ClampAndNormalize<1>, ClampAndNormalize<2>, ClampAndNormalize<3>,
      ClampAndNormalize<4>};
  return kKernels[thread_chunks - 1];
}

ClampedNormKernel ReclampingKernelFor(int thread_chunks) {
  constexpr ClampedNormKernel kKernels[ResidualNormParams::kMaxThreadChunks] = {
      Reclamp<1>, Reclamp<2>, Reclamp<3>, Reclamp<4>};
  return kKernels[thread_chunks - 1];
}

}  // namespace graphlease::kernels
