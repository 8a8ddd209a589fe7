// The limits and forms that the steps and their kernels share.

#ifndef GRAPHLEASE_SRC_TENSOR_STEP_LIMITS_H_
#define GRAPHLEASE_SRC_TENSOR_STEP_LIMITS_H_

#include <cstdint>

#include "src/tensor/activation.h"

namespace graphlease {

inline constexpr int kMaxNormAddends = 4;
inline constexpr int kMaxCachedHeadSize = 128;

// A head is held in registers.
inline constexpr int kMaxFlashHeadSize = 256;

// The widest head for which attention is better fused. Heads over 128 in fp32
// spill registers, so GEMMs take them until their scores grow too large.
constexpr int MaxFusedHeadSize(int element_bytes, int64_t queries,
                               int64_t keys) {
  constexpr int64_t kMostScores = 4096 * 4096;
  const bool are_many = keys > 0 && queries > kMostScores / keys;
  return element_bytes > 2 && !are_many ? 128 : kMaxFlashHeadSize;
}

inline constexpr int kMaxProductRows = 8;
// Of k and n, which the kernel counts in ints.
inline constexpr int64_t kMaxRowProductExtent = int64_t{1} << 28;
// Of the batch and the heads, which are extents of a grid.
inline constexpr int64_t kMaxCachedAttentionExtent = 65535;
inline constexpr int64_t kMaxCachedKeys = int64_t{1} << 30;

// Each block of a product that normalizes keeps the rows, the scale and the
// shift in shared memory, of which every supported device has this much.
constexpr bool NormalizedRowsFit(int64_t rows, int64_t width,
                                 int64_t element_bytes) {
  constexpr int64_t kMaxBytes = 76 << 10;
  return width * (rows * element_bytes + 2 * int64_t{sizeof(float)}) <=
         kMaxBytes;
}

// Which half of a product's columns is activated and then multiplies the other.
enum class Gating : uint8_t { kNone, kFirstHalf, kSecondHalf };

// Which elements of a head a rotary embedding turns together.
enum class Pairing : uint8_t {
  kHalves,     // i and i + pairs
  kNeighbours  // 2i and 2i + 1
};

}  // namespace graphlease

#endif  // GRAPHLEASE_SRC_TENSOR_STEP_LIMITS_H_
