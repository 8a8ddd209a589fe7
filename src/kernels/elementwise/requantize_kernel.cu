#include "src/kernels/elementwise/requantize_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/arithmetic.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

using Params = RequantizeParams;

__device__ Quad Load(const std::byte* address, const Params::Tensor& tensor) {
  if (tensor.has_quads) {
    const float4 quad = __ldcg(&At<float4>(address));
    return {quad.x, quad.y, quad.z, quad.w};
  }
  Quad quad;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    quad[i] = __ldcg(&At<float>(address + i * (tensor.strides[0] / 4)));
  return quad;
}

__device__ void Apply(const Params::Link& link, const Quad& second, Quad& x) {
  const auto map = [&](auto function) {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      x[i] = function(x[i], link.takes_second ? second[i] : link.constant);
  };
  if (link.opcode == Opcode::kRound || link.opcode == Opcode::kDiv)
    map([](float a, float b) { return __fdiv_rn(a, b); });
  if (link.opcode == Opcode::kRound) {
    map([&](float a, float b) {
      return __fmul_rn(Smaller(Larger(rintf(a), link.low), link.high), b);
    });
  } else if (link.opcode == Opcode::kAdd) {
    map([](float a, float b) { return __fadd_rn(a, b); });
  } else if (link.opcode == Opcode::kMul) {
    map([](float a, float b) { return __fmul_rn(a, b); });
  } else if (link.opcode == Opcode::kRelu) {
    map([](float a, float) { return Relu(a); });
  } else if (link.opcode == Opcode::kGelu) {
    map([](float a, float) { return Gelu(a); });
  }
}

__global__ void __launch_bounds__(Params::kThreads)
    Requantize(const std::byte* first, const std::byte* second,
               std::byte* output, const __grid_constant__ Params params) {
  const uint32_t thread = blockIdx.x * Params::kThreads + threadIdx.x;
  uint32_t rest = thread;
  uint32_t index[Params::kAxes];
#pragma unroll
  for (int axis = 0; axis + 1 < Params::kAxes; ++axis)
    index[axis] = params.extents[axis].TakeRemainder(rest);
  index[Params::kAxes - 1] = rest;
  const auto offset = [&](Params::Operand operand) {
    int64_t bytes = params.tensors[operand].start;
#pragma unroll
    for (int axis = 0; axis < Params::kAxes; ++axis)
      bytes += index[axis] * params.tensors[operand].strides[axis];
    return bytes;
  };
  first += offset(Params::kFirst);
  second += offset(Params::kSecond);
  output += offset(Params::kOutput);
  AwaitPredecessorFirst();
  if (thread >= params.threads) return;

  Quad x = Load(first, params.tensors[Params::kFirst]);
  Quad other = {};
  if (params.has_second) other = Load(second, params.tensors[Params::kSecond]);
#pragma unroll 1
  for (int i = 0; i < params.link_count; ++i) Apply(params.links[i], other, x);
  At<Quad>(output) = x;
}

}  // namespace

RequantizeKernel GetRequantizeKernel() { return Requantize; }

}  // namespace graphlease::kernels
