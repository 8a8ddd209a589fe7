#include "src/kernels/random/random_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

__global__ void CountRun(const std::byte* runs, int64_t runs_start,
                         uint64_t* run) {
  AwaitPredecessor();
  *run = atomicAdd(
      &At<unsigned long long>(const_cast<std::byte*>(runs) + runs_start), 1ULL);
}

// Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011.
__device__ Packed<uint32_t, 4> Philox(uint64_t low, uint64_t high,
                                      uint64_t seed) {
  const auto upper = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
  const auto lower = [](uint64_t x) { return static_cast<uint32_t>(x); };
  Packed<uint32_t, 4> x = {lower(low), upper(low), lower(high), upper(high)};
#pragma unroll
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xd2511f53} * x[0];
    const uint64_t second = uint64_t{0xcd9e8d57} * x[2];
    x = {upper(second) ^ x[1] ^ (lower(seed) + round * 0x9e3779b9U),
         lower(second),
         upper(first) ^ x[3] ^ (upper(seed) + round * 0xbb67ae85U),
         lower(first)};
  }
  return x;
}

__global__ void Draw(const uint64_t* run, std::byte* output,
                     const __grid_constant__ RandomParams params) {
  const int64_t first = 4 * GlobalThreadIndex();
  AwaitPredecessor();
  const Packed<uint32_t, 4> bits = Philox(first / 4, *run, params.seed);
  Quad values;
#pragma unroll
  for (int i = 0; i < 4; ++i) values[i] = (bits[i] >> 8) * 0x1p-24F;
  if (params.normal) {
    // The Box-Muller transform.
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      const float radius = sqrtf(-2 * logf(1 - values[i]));
      sincospif(2 * values[i + 1], &values[i], &values[i + 1]);
      values[i] *= radius;
      values[i + 1] *= radius;
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (first + i < params.count)
      At<float>(output + params.output_start + (first + i) * sizeof(float)) =
          values[i];
  }
}

}  // namespace

CountRunKernel GetCountRunKernel() { return CountRun; }
RandomKernel GetRandomKernel() { return Draw; }

}  // namespace graphlease::kernels
