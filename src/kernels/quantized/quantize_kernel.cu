#include "src/kernels/quantized/quantize_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/quantizer.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

using Params = QuantizeParams;

__device__ Reach OfBlock(const Reach& own) {
  __shared__ float above[kWarpSize];
  __shared__ float below[kWarpSize];
  return {CombineRow(own.above, above, LargerOf()),
          CombineRow(own.below, below, LargerOf())};
}

__device__ int64_t GridThreads() {
  return int64_t{gridDim.x} * kQuantizeThreads;
}

__global__ void __launch_bounds__(kQuantizeThreads)
    FindRanges(const std::byte* input, std::byte* ranges,
               const __grid_constant__ Params params) {
  const float* const values = &At<float>(input + params.input_start);
  const int64_t first = GlobalThreadIndex();
  AwaitPredecessorFirst();
  Reach reach;
#pragma unroll 4
  for (int64_t i = first; i < params.quads; i += GridThreads()) {
    const float4 quad = __ldcg(reinterpret_cast<const float4*>(values) + i);
    reach.Add(quad.x);
    reach.Add(quad.y);
    reach.Add(quad.z);
    reach.Add(quad.w);
  }
#pragma unroll 1
  for (int64_t i = 4 * params.quads + first; i < params.count;
       i += GridThreads())
    reach.Add(__ldcg(values + i));
  reach = OfBlock(reach);
  if (threadIdx.x == 0)
    (&At<float2>(ranges + params.ranges_start))[blockIdx.x] = {reach.above,
                                                               reach.below};
}

__global__ void __launch_bounds__(kQuantizeThreads)
    Quantize(const std::byte* input, const std::byte* ranges, std::byte* output,
             std::byte* scale, std::byte* zero,
             const __grid_constant__ Params params) {
  const float* const values = &At<float>(input + params.input_start);
  uint8_t* const levels = &At<uint8_t>(output + params.output_start);
  const int64_t first = GlobalThreadIndex();
  const auto load = [&](int64_t i) {
    return i < params.quads
               ? __ldcg(reinterpret_cast<const float4*>(values) + i)
               : float4{};
  };
  AwaitPredecessorFirst();
  float4 next = load(first);
  const float2 part =
      static_cast<int>(threadIdx.x) < params.ranges
          ? __ldcg(&At<float2>(ranges + params.ranges_start) + threadIdx.x)
          : float2{};
  const Quantizer quantizer(OfBlock({part.x, part.y}));
  if (first == 0) {
    At<float>(scale + params.scale_start) = quantizer.scale;
    At<uint8_t>(zero + params.zero_start) =
        static_cast<uint8_t>(quantizer.zero);
  }
  const auto level = [&](float value) {
    return static_cast<uint8_t>(quantizer.Level(value));
  };
#pragma unroll 1
  for (int64_t i = first; i < params.quads; i += GridThreads()) {
    const float4 quad = next;
    next = load(i + GridThreads());
    reinterpret_cast<uchar4*>(levels)[i] = {level(quad.x), level(quad.y),
                                            level(quad.z), level(quad.w)};
  }
#pragma unroll 1
  for (int64_t i = 4 * params.quads + first; i < params.count;
       i += GridThreads())
    levels[i] = level(__ldcg(values + i));
}

}  // namespace

RangeKernel GetRangeKernel() { return FindRanges; }
QuantizeKernel GetQuantizeKernel() { return Quantize; }

}  // namespace graphlease::kernels
