// Warp-wide matrix instructions, and the loads that feed them.
//
// Multiply() adds the product of A (16 rows of 8 words) and the transpose of B
// (8 rows of 8 words) to C (16 x 8 floats). A word holds two 16-bit values or
// one float. With g = lane / 4 and t = lane % 4, a lane holds
//   a[0..3]: word t of rows g and g + 8, then word t + 4 of the same rows
//   b0, b1:  words t and t + 4 of row g
//   c[0..3]: columns 2t and 2t + 1 of row g, then of row g + 8

#ifndef GRAPHLEASE_SRC_KERNELS_DEVICE_MMA_CUH_
#define GRAPHLEASE_SRC_KERNELS_DEVICE_MMA_CUH_

#include <cstddef>
#include <cstdint>

#include "src/tensor/data_type.h"

namespace graphlease::kernels {

enum class MmaMode {
  kFloat16,
  kBFloat16,
  kTf32,
  // Splits each float into two TF32 parts, which keeps about 20 of its bits
  // for three times the work.
  kSplitTf32,
};

constexpr DataType ElementTypeOf(MmaMode mode) {
  if (mode == MmaMode::kFloat16) return DataType::kFloat16;
  return mode == MmaMode::kBFloat16 ? DataType::kBFloat16 : DataType::kFloat32;
}

__device__ inline uint32_t RoundToTf32(uint32_t bits) {
  uint32_t rounded;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
  return rounded;
}

// Cut and not rounded, so that the largest floats stay finite.
__device__ inline uint32_t Tf32Head(uint32_t bits) {
  return bits & 0xffffe000U;
}

// What Tf32Head() loses. The tail of an infinity is NaN.
__device__ inline uint32_t Tf32Tail(uint32_t bits) {
  return __float_as_uint(__uint_as_float(bits) -
                         __uint_as_float(Tf32Head(bits)));
}

// The product of the heads, with what the tails add to it.
__device__ inline float Corrected(float product, float correction) {
  return isinf(product) ? product : product + correction;
}

// Ignores the bits that TF32 lacks, instead of rounding them.
__device__ inline void MultiplyTf32(const uint32_t (&a)[4], uint32_t b0,
                                    uint32_t b1, float (&c)[4]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Adds the product of the heads, and apart from it those of heads and tails.
__device__ inline void MultiplySplit(const uint32_t (&a)[4], uint32_t b0,
                                     uint32_t b1, float (&product)[4],
                                     float (&correction)[4]) {
  const uint32_t heads[4] = {Tf32Head(a[0]), Tf32Head(a[1]), Tf32Head(a[2]),
                             Tf32Head(a[3])};
  const uint32_t tails[4] = {Tf32Tail(a[0]), Tf32Tail(a[1]), Tf32Tail(a[2]),
                             Tf32Tail(a[3])};
  MultiplyTf32(heads, Tf32Head(b0), Tf32Head(b1), product);
  MultiplyTf32(tails, Tf32Head(b0), Tf32Head(b1), correction);
  MultiplyTf32(heads, Tf32Tail(b0), Tf32Tail(b1), correction);
}

template <MmaMode kMode>
__device__ void Multiply(const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                         float (&c)[4]) {
  if constexpr (kMode == MmaMode::kFloat16) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else if constexpr (kMode == MmaMode::kBFloat16) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else if constexpr (kMode == MmaMode::kTf32) {
    const uint32_t rounded[4] = {RoundToTf32(a[0]), RoundToTf32(a[1]),
                                 RoundToTf32(a[2]), RoundToTf32(a[3])};
    MultiplyTf32(rounded, RoundToTf32(b0), RoundToTf32(b1), c);
  } else {
    // Tensor cores truncate as they accumulate, so long sums are kept outside.
    float product[4] = {};
    float correction[4] = {};
    MultiplySplit(a, b0, b1, product, correction);
#pragma unroll
    for (int i = 0; i < 4; ++i) c[i] += Corrected(product[i], correction[i]);
  }
}

__device__ inline uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Loads four matrices of 8 rows of 16 bytes from shared memory. Lane 8i + r
// names row r of matrix i, and words[i] becomes word t of its row g.
__device__ inline void LoadMatrices(const std::byte* row,
                                    uint32_t (&words)[4]) {
  asm volatile(
      "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
      : "r"(SharedAddress(row))
      : "memory");
}

// The same, with each matrix of 16-bit values transposed.
__device__ inline void LoadTransposedMatrices(const std::byte* row,
                                              uint32_t (&words)[4]) {
  asm volatile(
      "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
      : "r"(SharedAddress(row))
      : "memory");
}

// Starts to copy the first `bytes` of 16 bytes to shared memory, and zeros for
// the rest. If `bytes` is zero, `from` may point anywhere.
__device__ inline void StartPartialChunkCopy(std::byte* to,
                                             const std::byte* from, int bytes) {
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(SharedAddress(to)),
      "l"(__cvta_generic_to_global(from)), "r"(bytes)
      : "memory");
}

// All 16 bytes, or zeros if `read` is false.
__device__ inline void StartChunkCopy(std::byte* to, const std::byte* from,
                                      bool read) {
  StartPartialChunkCopy(to, from, read ? 16 : 0);
}

// Makes one group of this thread's copies since the last call.
__device__ inline void CloseCopyGroup() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for all of this thread's groups but the latest few.
template <int kLatest>
__device__ void FinishCopyGroups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kLatest) : "memory");
}

// Waits for this thread's copies only.
__device__ inline void FinishChunkCopies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_DEVICE_MMA_CUH_
