// How the new token gets into shared memory, normalized and rotated.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_TOKEN_CUH_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_TOKEN_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/attention/decode_kernel.h"
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/indexer.h"
#include "src/kernels/device/thread.cuh"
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

// In place of a TokenStager where the heads have norms. A warp takes a row, so
// that it can sum the squares.
template <DataType kType, int kLines>
class NormalizingStager {
 public:
  using Params = CachedAttentionParams;

  __device__ NormalizingStager(const Params& params, const TokenSource& source,
                               const std::byte* query_scale,
                               const std::byte* key_scale)
      : params_(params),
        source_(source),
        query_scale_(query_scale + params.norms.query_start),
        key_scale_(key_scale + params.norms.key_start) {}

  // The scales have left the L2 cache since the last token.
  __device__ void Prefetch() const {
    const int column = threadIdx.x / 2;
    if (column >= params_.head_size || column % 8 != 0) return;
    asm volatile("prefetch.global.L2 [%0];" ::"l"(
        (threadIdx.x % 2 == 0 ? query_scale_ : key_scale_) +
        column * FloatBytes(params_.norms.type)));
  }

  // The block needs a barrier before it reads the token.
  __device__ void Stage(int heads, Token<kLines>& token) const {
#pragma unroll 1
    for (int row = WarpNumber(); row < 2 + heads; row += Params::kWarps)
      Stage(row, token.rows[row]);
  }

 private:
  static constexpr int kBytes = SizeOf(kType);
  static constexpr int kRowPairs = kLines * Params::kLineBytes / kBytes / 2;
  static constexpr int kLanePairs = (kRowPairs + kWarpSize - 1) / kWarpSize;

  struct Element {
    int column;
    uint32_t bits;
    uint32_t scale_bits;
    uint32_t cos_bits;
    uint32_t sin_bits;
  };

  __device__ static int PairOf(int i) {
    return i / 2 * kWarpSize + threadIdx.x % kWarpSize;
  }

  __device__ Element Load(int row, int pair, int member) const {
    const bool turns = pair < params_.pairs;
    const bool exists = 2 * pair < params_.head_size;
    const int column =
        turns ? params_.pair_step * pair + member * params_.pair_distance
              : 2 * pair + member;
    const std::byte* from = source_.queries + (row - 2) * params_.query.head;
    if (row < 2) from = row == 0 ? source_.key : source_.value;
    const std::byte* const scale = row == 0 ? key_scale_ : query_scale_;
    const DataType scale_type = params_.norms.type;
    const auto angle = [&](const std::byte* first, const Params::Tensor& tensor,
                           DataType type) {
      return FloatPlace(first + member * tensor.head + pair * tensor.key, type,
                        turns)
          .LoadBits();
    };
    return {
        column, FloatPlace(from + column * kBytes, kType, exists).LoadBits(),
        FloatPlace(scale + column * FloatBytes(scale_type), scale_type, exists)
            .LoadBits(),
        angle(source_.cos, params_.cos, params_.cos_type),
        angle(source_.sin, params_.sin, params_.sin_type)};
  }

  __device__ void Stage(int row, std::byte* to) const {
    Element elements[2 * kLanePairs];
#pragma unroll
    for (int i = 0; i < 2 * kLanePairs; ++i)
      elements[i] = Load(row, PairOf(i), i % 2);
    float x[2 * kLanePairs];
    float squares = 0;
#pragma unroll
    for (int i = 0; i < 2 * kLanePairs; ++i) {
      x[i] = FloatFromBits(elements[i].bits, kType);
      squares += x[i] * x[i];
    }
    const float factor =
        rsqrtf(__fdividef(CombineLanes(squares, kWarpSize, SumOf()),
                          params_.head_size) +
               params_.norms.epsilon);
    const bool is_value = row == 1;
#pragma unroll
    for (int i = 0; i < 2 * kLanePairs; ++i) {
      const float scale =
          FloatFromBits(elements[i].scale_bits, params_.norms.type);
      if (!is_value && 2 * PairOf(i) < params_.head_size)
        x[i] = RoundTo(x[i] * factor * scale, kType);
    }
#pragma unroll
    for (int i = 0; i < 2 * kLanePairs; ++i) {
      const Element& element = elements[i];
      const float turned =
          x[i] * FloatFromBits(element.cos_bits, params_.cos_type) +
          (i % 2 == 0 ? -x[i ^ 1] : x[i ^ 1]) *
              FloatFromBits(element.sin_bits, params_.sin_type);
      if (PairOf(i) >= kRowPairs) continue;
      StoreFloat(to + element.column * kBytes, kType,
                 !is_value && PairOf(i) < params_.pairs ? turned : x[i]);
    }
  }

  const Params& params_;
  const TokenSource source_;
  const std::byte* const query_scale_;
  const std::byte* const key_scale_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_TOKEN_CUH_
