// How the new token gets into shared memory, rotated.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_TOKEN_CUH_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_TOKEN_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/attention/decode_kernel.h"
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/indexer.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

template <int kLines>
struct alignas(kChunkBytes) Token {
  // Half a line more spreads the queries over the banks.
  static constexpr int kPitch =
      (2 * kLines + 1) * CachedAttentionParams::kLineBytes / 2;

  // The key, the value, and the queries, each padded with zeros.
  std::byte rows[2 + CachedAttentionParams::kMaxBlockHeads][kPitch];
};

// Where a block's part of the token lies in global memory.
struct TokenSource {
  const std::byte* key;
  const std::byte* value;
  const std::byte* queries;
  const std::byte* cos;
  const std::byte* sin;
};

// A thread takes the same pair of elements in every few rows.
template <DataType kType, int kLines>
class TokenStager {
 public:
  using Params = CachedAttentionParams;

  __device__ TokenStager(const Params& params, const TokenSource& source,
                         int heads, Token<kLines>& token)
      : params_(params),
        source_(source),
        token_(token),
        pair_(threadIdx.x % kRowPairs),
        rows_left_(Early<int>(2 + heads - threadIdx.x / kRowPairs)),
        cos_{Angle(source.cos, params.cos, params.cos_type, 0),
             Angle(source.cos, params.cos, params.cos_type, 1)},
        sin_{Angle(source.sin, params.sin, params.sin_type, 0),
             Angle(source.sin, params.sin, params.sin_type, 1)},
        first_(PairIn(0)) {}

  __device__ void Load() {
    first_.Load();
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      cos_bits_[i] = cos_[i].LoadBits();
      sin_bits_[i] = sin_[i].LoadBits();
    }
  }

  // The block needs a barrier before it reads the token.
  __device__ void Stage() const {
    if (rows_left_ > 0) Stage(first_);
#pragma unroll 1
    for (int later = kRowsAtOnce; later < rows_left_; later += kRowsAtOnce) {
      Pair pair = PairIn(later);
      pair.Load();
      Stage(pair);
    }
  }

 private:
  static constexpr int kBytes = SizeOf(kType);
  static constexpr int kRowPairs = kLines * Params::kLineBytes / kBytes / 2;
  static constexpr int kRowsAtOnce = Params::kWarps * kWarpSize / kRowPairs;

  struct Pair {
    __device__ void Load() {
      bits[0] = from[0].LoadBits();
      bits[1] = from[1].LoadBits();
    }

    FloatPlace from[2];
    SharedPlace to[2];
    uint32_t turns;
    uint32_t bits[2];
  };

  __device__ FloatPlace Angle(const std::byte* first,
                              const Params::Tensor& tensor, DataType type,
                              int member) const {
    return {first + member * tensor.head + pair_ * tensor.key, type,
            pair_ < params_.pairs};
  }

  __device__ Pair PairIn(int later) const {
    const int row = threadIdx.x / kRowPairs + later;
    const std::byte* from = source_.queries + (row - 2) * params_.query.head;
    if (row < 2) from = row == 0 ? source_.key : source_.value;
    const bool turns = pair_ < params_.pairs;
    const int first = (turns ? params_.pair_step : 2) * pair_ * kBytes;
    const int second = first + (turns ? params_.pair_distance : 1) * kBytes;
    const bool exists = later < rows_left_ && 2 * pair_ < params_.head_size;
    const std::byte* to = token_.rows[0] + row * Token<kLines>::kPitch;
    return {{{from + first, kType, exists}, {from + second, kType, exists}},
            {SharedPlace(to + first), SharedPlace(to + second)},
            Early<uint32_t>(turns && row != 1)};
  }

  __device__ void Stage(const Pair& pair) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float own = FloatFromBits(pair.bits[i], kType);
      const float other = FloatFromBits(pair.bits[1 - i], kType);
      const float turned =
          own * cos_[0].FromBits(cos_bits_[i]) +
          (i == 0 ? -other : other) * sin_[0].FromBits(sin_bits_[i]);
      const float result = pair.turns ? turned : own;
      if constexpr (kBytes == 4) {
        pair.to[i].Store(result);
      } else {
        pair.to[i].Store(static_cast<uint16_t>(PackPair(result, 0, kType)));
      }
    }
  }

  const Params& params_;
  const TokenSource source_;
  Token<kLines>& token_;
  const int pair_;
  // From the thread's first on.
  const int rows_left_;
  const FloatPlace cos_[2];
  const FloatPlace sin_[2];
  Pair first_;
  uint32_t cos_bits_[2];
  uint32_t sin_bits_[2];
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_TOKEN_CUH_
