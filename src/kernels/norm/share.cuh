// For norms that keep a row in the registers of its threads, which take turns
// at its chunks.

#ifndef GRAPHLEASE_SRC_KERNELS_NORM_SHARE_CUH_
#define GRAPHLEASE_SRC_KERNELS_NORM_SHARE_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/norm/residual_kernel.h"

namespace graphlease::kernels {

inline constexpr int kShareChunkElements = ResidualNormParams::kChunkElements;

// A thread's share of one row, as it lies in memory.
template <DataType kType, int kChunks>
class Share {
 public:
  // What is absent or past the row's end is `otherwise`.
  __device__ void Load(const std::byte* address, int chunks, float otherwise) {
    const uint32_t word = kType == DataType::kFloat32
                              ? __float_as_uint(otherwise)
                              : PackPair(otherwise, otherwise, kType);
#pragma unroll
    for (int i = 0; i < kChunks * kLoads; ++i) {
      bits_[i] = {word, word, word, word};
      LoadChunkIf(i / kLoads < chunks, address + Offset(i), bits_[i].values);
    }
  }

  __device__ float operator[](int i) const {
    if constexpr (kType == DataType::kFloat32)
      return __uint_as_float(bits_[i / 4][i % 4]);
    return FloatFromBits(bits_[i / 8][i % 8 / 2] >> i % 2 * 16, kType);
  }

  __device__ static void Store(
      const float (&values)[kChunks * kShareChunkElements], std::byte* address,
      int chunks) {
#pragma unroll
    for (int i = 0; i < kChunks * kLoads; ++i) {
      const float* x = values + i * kShareChunkElements / kLoads;
      const auto word = [x](int j) {
        return kType == DataType::kFloat32
                   ? __float_as_uint(x[j])
                   : PackPair(x[2 * j], x[2 * j + 1], kType);
      };
      const uint4 bits = {word(0), word(1), word(2), word(3)};
      StoreChunkIf(i / kLoads < chunks, address + Offset(i), bits);
    }
  }

  __device__ static int64_t Start(const ResidualNormParams::Rows& rows,
                                  int64_t row) {
    return rows.start + row * rows.pitch + threadIdx.x * kTypedChunkBytes;
  }

 private:
  using Bits = Packed<uint32_t, 4>;
  static constexpr int kTypedChunkBytes = kShareChunkElements * SizeOf(kType);
  static constexpr int kLoads = kTypedChunkBytes / sizeof(Bits);

  __device__ static uint32_t Offset(int load) {
    return load / kLoads * blockDim.x * kTypedChunkBytes +
           load % kLoads * sizeof(Bits);
  }

  Bits bits_[kChunks * kLoads];
};

// Of the chunks that lie within the row.
template <int kChunks, typename Term>
__device__ float SumOverRow(int chunks, float (&shared)[kWarpSize], Term term) {
  float sum = 0;
#pragma unroll
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    // Two short chains finish sooner than one long one.
    float halves[2] = {term(chunk * kShareChunkElements),
                       term(chunk * kShareChunkElements + 1)};
#pragma unroll
    for (int i = 2; i < kShareChunkElements; ++i)
      halves[i % 2] += term(chunk * kShareChunkElements + i);
    if (chunk < chunks) sum += halves[0] + halves[1];
  }
  if (blockDim.x == kWarpSize) return CombineLanes(sum, kWarpSize, SumOf());
  return CombineRow(sum, shared, SumOf());
}

// How many of this thread's chunks lie within a row.
template <int kChunks>
__device__ int ChunksWithin(int row_chunks) {
  int chunks = 0;
#pragma unroll
  for (int i = 0; i < kChunks; ++i)
    chunks += static_cast<int>(threadIdx.x + i * blockDim.x) < row_chunks;
  return chunks;
}

// Subtracts the row's mean, if the norm does, and returns the factor that makes
// the variance one. The whole block calls it, and a barrier parts two calls.
template <int kChunks, typename Params>
__device__ float CenterRow(const Params& params, int chunks,
                           float (&x)[kChunks * kShareChunkElements]) {
  __shared__ float sums[kWarpSize];
  __shared__ float squares[kWarpSize];
  if (params.subtract_mean) {
    const float mean =
        SumOverRow<kChunks>(chunks, sums, [&](int i) { return x[i]; }) *
        params.inverse_width;
#pragma unroll
    for (float& value : x) value -= mean;
  }
  const float variance =
      SumOverRow<kChunks>(chunks, squares, [&](int i) { return x[i] * x[i]; }) *
      params.inverse_width;
  return rsqrtf(variance + params.epsilon);
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_NORM_SHARE_CUH_
