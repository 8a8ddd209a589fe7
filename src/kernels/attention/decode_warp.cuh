// A warp's part of attention over a cache: a few keys at a time, in registers.
//
// With g = lane / 4 and t = lane % 4, and for each tile of eight keys, a lane
// holds every fourth chunk of key g, and chunk g of each line of values 2t and
// 2t + 1. It gets head g's scores for keys 2t and 2t + 1, and then the sums of
// its chunks of the values for heads 2t and 2t + 1.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_WARP_CUH_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_WARP_CUH_

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "src/kernels/attention/common.cuh"
#include "src/kernels/attention/decode_kernel.h"
#include "src/kernels/attention/decode_token.cuh"
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {

// One head of a cache.
struct CacheHead {
  const std::byte* past;
  std::byte* present;
};

// These two serve caches that are aligned to an element only.
inline __device__ __noinline__ Chunk LoadUnaligned(const std::byte* address) {
  Chunk chunk;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const auto* halves = reinterpret_cast<const uint16_t*>(address) + 2 * i;
    chunk[i] = LowHalves(__ldcg(halves), __ldcg(halves + 1));
  }
  return chunk;
}

inline __device__ __noinline__ void StoreUnaligned(std::byte* address,
                                                   Chunk chunk) {
#pragma unroll
  for (int i = 0; i < 8; ++i)
    At<uint16_t>(address + 2 * i) = chunk[i / 2] >> (i % 2 * 16);
}

template <MmaMode kMode, int kLines, bool kLoops>
class CacheWarp {
 public:
  using Params = CachedAttentionParams;
  static constexpr int kKeys = Params::KeysPerWarp(kLines);

  // For each head, what is added to the scores of the keys that a warp holds.
  struct alignas(float2) Mask {
    float of[Params::kMaxBlockHeads][kKeys + 2];
  };

  // Only one of the clusters that share the caches `writes` them. `partial` is
  // the warp's for the first head.
  __device__ CacheWarp(const Params& params, CacheHead keys, CacheHead values,
                       bool writes, int heads, const Token<kLines>& token,
                       Mask& mask, std::byte* partial)
      : params_(params),
        caches_{keys, values},
        writes_(writes),
        g_(threadIdx.x % kWarpSize / 4),
        t_(threadIdx.x % 4),
        row_bytes_(params.head_size * kBytes),
        scale_(Early(params.scale)),
        fill_threshold_(Early(params.rules.fill_threshold)),
        mask_heads_(Early(params.mask.head == 0 ? 1 : heads)),
        heads_left_(Early(heads - 2 * t_)),
        has_total_(Early<uint32_t>(t_ == 0 && g_ < heads)),
        key_chunks_(token.rows[0] + t_ * kChunkBytes),
        value_chunks_(token.rows[1] + g_ * kChunkBytes),
        query_chunks_(token.rows[2 + g_] + t_ * kChunkBytes),
        own_mask_(&mask.of[0][threadIdx.x % kKeys]),
        score_masks_(&mask.of[g_ < mask_heads_ ? g_ : 0][2 * t_]),
        own_total_(partial + g_ * kHeadBytes + kColumns * sizeof(float)),
        own_sums_(partial + 2 * t_ * kHeadBytes +
                  g_ * 2 * kColumnPairs * sizeof(float)) {}

  // A warp that loops needs this first. It reads no other keys.
  __device__ void Restrict(int begin, int end) {
    begin_ = begin;
    end_ = end;
  }

  // Counts a score with no value for each head, before all keys.
  __device__ void StartWithSinks(const std::byte* sinks, int first_head,
                                 int heads) {
    if (g_ >= heads) return;
    largest_ = LoadSink(params_.extras, sinks, first_head + g_);
    total_ = t_ == 0 && largest_ != -INFINITY ? 1 : 0;
  }

  // Loads the past from `first_key` on, and copies it to the present.
  __device__ void Load(int first_key) {
    first_key_ = first_key;
    const auto source = [&](int cache, int key, int byte) {
      return caches_[cache].past + key * params_.caches[cache].past.key + byte;
    };
    if (!kLoops || params_.aligned) {
      ForEachChunk([&](int cache, int key, int byte, Chunk& chunk) {
        chunk = LoadChunk(source(cache, key, byte), IsPast(key, byte));
      });
    } else {
      ForEachChunk([&](int cache, int key, int byte, Chunk& chunk) {
        chunk = IsPast(key, byte) ? LoadUnaligned(source(cache, key, byte))
                                  : Chunk{};
      });
    }
    if (!writes_ || !(params_.caches[0].copies || params_.caches[1].copies))
      return;
    ForEachChunk([&](int cache, int key, int byte, const Chunk& chunk) {
      if (params_.caches[cache].copies && IsPast(key, byte))
        Store(cache, key, byte, chunk);
    });
  }

  // The lane's element, given that of the block's first head and key.
  __device__ FloatPlace MaskPlace(const std::byte* mask) {
    const int key = first_key_ + threadIdx.x % kKeys;
    hidden_ = Early(IsVisible(key) ? 0 : -INFINITY);
    return {mask + key * params_.mask.key, params_.mask_type,
            params_.has_mask && IsVisible(key)};
  }

  // `bits` are those at `place`. The warp needs a barrier before Attend().
  __device__ void StageMask(const FloatPlace& place, uint32_t bits) const {
    own_mask_.Store(place.FromBits(bits) + hidden_);
#pragma unroll 1
    for (int head = 1; head < mask_heads_; ++head) {
      own_mask_.Store(
          place.FromBits(place.LoadBits(head * params_.mask.head)) + hidden_,
          head * sizeof(Mask::of[0]));
    }
  }

  // Puts the token in place of key `position`, if that is among this warp's.
  __device__ void Enter(int position) {
    if (!Holds(position)) return;
    const int key = position - first_key_ - g_;
    const int value = position - first_key_ - 2 * t_;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
#pragma unroll
      for (int i = 0; i < 2 * kLines; ++i) {
        if (key == 8 * tile)
          keys_[tile][i] = key_chunks_.Load<Chunk>(4 * i * kChunkBytes);
        if (value == 8 * tile + i % 2) {
          values_[2 * tile + i % 2][i / 2] =
              value_chunks_.Load<Chunk>(i / 2 * Params::kLineBytes);
        }
      }
    }
  }

  // Writes the token to the caches. The block has copied that key before.
  __device__ void StoreEntry(const Token<kLines>& token, int position) const {
    const int byte = threadIdx.x % kWarpSize * kChunkBytes;
    if (!writes_ || position < 0 || byte >= row_bytes_) return;
#pragma unroll
    for (int cache = 0; cache < 2; ++cache)
      Store(cache, position, byte, At<Chunk>(token.rows[cache] + byte));
  }

  __device__ void Attend() {
    float weights[2 * kTiles];
    Score(weights);
    const float previous = largest_;
#pragma unroll
    for (const float score : weights) largest_ = fmaxf(largest_, score);
    largest_ = CombineLanes(largest_, 4, MaxOf());
    if constexpr (kLoops) Correct(SoftmaxWeight(previous, largest_));
#pragma unroll
    for (float& weight : weights)
      total_ += weight = SoftmaxWeight(weight, largest_);
    AddValues(weights);
  }

  // Leaves the warp's partial for each head.
  __device__ void Share() const {
    const float total = CombineLanes(total_, 4, SumOf());
    if (has_total_) own_total_.Store(float2{largest_, total});
#pragma unroll
    for (int i = 0; i < kLines * kColumnPairs; i += 2) {
      const int column =
          i / kColumnPairs * (kColumns / kLines) + i % kColumnPairs * 2;
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        if (j >= heads_left_) continue;
        own_sums_.Store(Quad{sums_[i][j], sums_[i][j + 2], sums_[i + 1][j],
                             sums_[i + 1][j + 2]},
                        j * kHeadBytes + column * sizeof(float));
      }
    }
  }

 private:
  static constexpr DataType kType = ElementTypeOf(kMode);
  static constexpr int kBytes = SizeOf(kType);
  static constexpr int kTiles = kKeys / 8;
  static constexpr int kColumns = kLines * Params::kLineBytes / kBytes;
  // In a chunk.
  static constexpr int kColumnPairs = kChunkBytes / kBytes / 2;
  static constexpr int kHeadBytes =
      Params::kPartials * PartialBytes(kType, kLines);

  __device__ bool Holds(int key) const {
    return static_cast<uint32_t>(key - first_key_) < kKeys;
  }

  __device__ bool IsVisible(int key) const {
    return kLoops ? key >= begin_ && key < end_ : key < params_.keys;
  }

  __device__ bool IsPast(int key, int byte) const {
    return key < params_.past_keys && byte < row_bytes_ &&
           (!kLoops || IsVisible(key));
  }

  template <typename Visit>
  __device__ void ForEachChunk(Visit visit) {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
#pragma unroll
      for (int i = 0; i < 2 * kLines; ++i) {
        visit(0, first_key_ + 8 * tile + g_, (4 * i + t_) * kChunkBytes,
              keys_[tile][i]);
        visit(1, first_key_ + 8 * tile + 2 * t_ + i % 2,
              (i / 2 * 8 + g_) * kChunkBytes, values_[2 * tile + i % 2][i / 2]);
      }
    }
  }

  __device__ void Store(int cache, int key, int byte, Chunk chunk) const {
    std::byte* address =
        caches_[cache].present + key * params_.caches[cache].present.key + byte;
    if (!kLoops || params_.aligned) {
      At<Chunk>(address) = chunk;
    } else {
      StoreUnaligned(address, chunk);
    }
  }

  __device__ void Score(float (&scores)[2 * kTiles]) const {
    float dots[kTiles][4] = {};
#pragma unroll
    for (int i = 0; i < 2 * kLines; ++i) {
      const Chunk query = query_chunks_.Load<Chunk>(4 * i * kChunkBytes);
#pragma unroll
      for (int word = 0; word < 4; word += 2) {
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
          Multiply<kMode>({query[word], 0, query[word + 1], 0},
                          keys_[tile][i][word], keys_[tile][i][word + 1],
                          dots[tile]);
        }
      }
    }
    if (const float softcap = params_.extras.softcap; kLoops && softcap > 0) {
#pragma unroll
      for (int i = 0; i < 2 * kTiles; ++i)
        dots[i / 2][i % 2] = CappedDot(dots[i / 2][i % 2], scale_, softcap);
    }
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      const float2 mask = score_masks_.Load<float2>(8 * tile * sizeof(float));
      scores[2 * tile] =
          MaskedScore(dots[tile][0], scale_, mask.x, fill_threshold_);
      scores[2 * tile + 1] =
          MaskedScore(dots[tile][1], scale_, mask.y, fill_threshold_);
    }
  }

  // Scales what head g has so far.
  __device__ void Correct(float factor) {
    total_ *= factor;
    factor = WithoutNan(factor);
    const float factors[2] = {__shfl_sync(kAllLanes, factor, 8 * t_),
                              __shfl_sync(kAllLanes, factor, 8 * t_ + 4)};
#pragma unroll
    for (int i = 0; i < kLines * kColumnPairs * 4; ++i)
      sums_[i / 4][i % 4] *= factors[i % 2];
  }

  __device__ void AddValues(const float (&weights)[2 * kTiles]) {
    // An instruction takes one tile of 32-bit values, or two of 16-bit ones.
#pragma unroll
    for (int key = 0; key < 2 * kTiles; key += 8 / kBytes) {
#pragma unroll
      for (int i = 0; i < kLines * kColumnPairs; ++i) {
        const auto word = [&](int later, int number) {
          return values_[key + later][i / kColumnPairs][number];
        };
        const int pair = i % kColumnPairs;
        if constexpr (kBytes == 4) {
          Multiply<kMode>({word(0, 2 * pair), word(0, 2 * pair + 1),
                           word(1, 2 * pair), word(1, 2 * pair + 1)},
                          __float_as_uint(WithoutNan(weights[key])),
                          __float_as_uint(WithoutNan(weights[key + 1])),
                          sums_[i]);
        } else {
          Multiply<kMode>(
              {LowHalves(word(0, pair), word(1, pair)),
               HighHalves(word(0, pair), word(1, pair)),
               LowHalves(word(2, pair), word(3, pair)),
               HighHalves(word(2, pair), word(3, pair))},
              PackWeights(weights[key], weights[key + 1], kType),
              PackWeights(weights[key + 2], weights[key + 3], kType), sums_[i]);
        }
      }
    }
  }

  const Params& params_;
  const CacheHead caches_[2];
  const bool writes_;
  const int g_;
  const int t_;
  const int row_bytes_;
  const float scale_;
  const float fill_threshold_;
  const int mask_heads_;
  // From head 2t on.
  const int heads_left_;
  const uint32_t has_total_;
  const SharedPlace key_chunks_;
  const SharedPlace value_chunks_;
  const SharedPlace query_chunks_;
  const SharedPlace own_mask_;
  const SharedPlace score_masks_;
  const SharedPlace own_total_;
  const SharedPlace own_sums_;
  int begin_;
  int end_;
  int first_key_;
  Chunk keys_[kTiles][2 * kLines];
  Chunk values_[2 * kTiles][kLines];
  // Hides the lane's key unless it is visible.
  float hidden_;
  float largest_ = -INFINITY;
  float total_ = 0;
  float sums_[kLines * kColumnPairs][4] = {};
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_WARP_CUH_
