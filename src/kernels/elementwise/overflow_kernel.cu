#include <cstddef>
#include <cstdint>

#include "src/kernels/device/thread.cuh"
#include "src/kernels/elementwise/overflow_kernel.h"

namespace graphlease::kernels {
namespace {

// Whether this thread's share of the fp16 values is finite.
__device__ bool IsFinite(const std::byte* bytes, int64_t count, int64_t thread,
                         int64_t threads) {
  constexpr int kChunk = sizeof(uint4) / sizeof(uint16_t);
  const auto* values = reinterpret_cast<const uint16_t*>(bytes);
  const int64_t head =
      min(count, static_cast<int64_t>(-reinterpret_cast<uintptr_t>(bytes) %
                                      sizeof(uint4) / sizeof(uint16_t)));
  const int64_t chunks = (count - head) / kChunk;
  // An exponent of all ones carries into the place of the sign.
  uint32_t carries = 0;
  const auto add = [&](uint32_t pair) {
    carries |= (pair & 0x7c007c00U) + 0x04000400U;
  };
#pragma unroll 4
  for (int64_t i = thread; i < chunks; i += threads) {
    const uint4 chunk = reinterpret_cast<const uint4*>(values + head)[i];
    add(chunk.x);
    add(chunk.y);
    add(chunk.z);
    add(chunk.w);
  }
  if (thread < head) add(values[thread]);
  const int64_t in_tail = head + chunks * kChunk + thread;
  if (in_tail < count) add(values[in_tail]);
  return (carries & 0x80008000U) == 0;
}

// Several rows are shared out among warps.
__device__ bool IsFinite(const std::byte* buffer,
                         const OverflowScanParams::Rows& rows, int64_t thread,
                         int64_t threads) {
  const int64_t team = rows.count > 1 ? kWarpSize : threads;
  bool is_finite = true;
  for (int64_t row = thread / team; row < rows.count; row += threads / team) {
    is_finite &= IsFinite(buffer + 2 * (rows.start + row * rows.pitch),
                          rows.width, thread % team, team);
  }
  return is_finite;
}

__global__ void ScanForOverflow(
    const std::byte* result, const std::byte* source0, const std::byte* source1,
    const std::byte* source2, const std::byte* source3,
    const __grid_constant__ OverflowScanParams params) {
  AwaitPredecessor();
  if (__syncthreads_and(IsFinite(result, params.result, GlobalThreadIndex(),
                                 int64_t{gridDim.x} * blockDim.x)))
    return;
  // This is rare, so each block that gets here reads all of the sources.
  const std::byte* const sources[] = {source0, source1, source2, source3};
#pragma unroll
  for (int i = 0; i < OverflowScanParams::kSources; ++i) {
    if (!__syncthreads_and(
            IsFinite(sources[i], params.sources[i], threadIdx.x, blockDim.x)))
      return;
  }
  if (threadIdx.x == 0) *params.flag = 1;
}

}  // namespace

OverflowScanKernel GetOverflowScanKernel() { return ScanForOverflow; }

}  // namespace graphlease::kernels
