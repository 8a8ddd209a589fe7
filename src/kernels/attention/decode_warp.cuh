// A warp's part of attention over a cache: a few keys at a time, in registers
// or, if it is pipelined, in shared memory.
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
#include "src/kernels/device/bulk_copy.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/line_copy.cuh"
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

template <MmaMode kMode, int kLines, DecodeMode kHow>
class CacheWarp {
 public:
  using Params = CachedAttentionParams;
  static constexpr int kKeys = Params::KeysPerWarp(kLines);
  static constexpr bool kLoops = kHow != DecodeMode::kOnePass;
  static constexpr bool kPipelined = kHow == DecodeMode::kPipelined;

  // For each head, what is added to the scores of the keys that a warp holds.
  struct alignas(float2) Mask {
    float of[Params::kMaxBlockHeads][kKeys + 2];
  };

  // Only one of the clusters that share the caches `writes` them. `partial` is
  // the warp's for the first head, and `stage` its own if it is pipelined.
  __device__ CacheWarp(const Params& params, CacheHead keys, CacheHead values,
                       bool writes, int heads, const Token<kLines>& token,
                       Mask& mask, std::byte* partial, std::byte* stage)
      : params_(params),
        caches_{keys, values},
        writes_(writes),
        stage_(stage),
        token_(token),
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

  // Goes on to the keys from `first_key`. A pipelined warp needs it only for its
  // first keys, since Attend() starts to copy the next.
  __device__ void Load(int first_key) {
    first_key_ = first_key;
    if constexpr (kPipelined) {
      StartCopy<0>(first_key);
      StartCopy<1>(first_key);
    } else {
      if (!kLoops || params_.aligned) {
        ForEachChunk([&](int cache, int key, int byte, int number) {
          held_[cache][number] =
              LoadChunk(Past(cache, key, byte), IsPast(key, byte));
        });
      } else {
        ForEachChunk([&](int cache, int key, int byte, int number) {
          held_[cache][number] = IsPast(key, byte)
                                    ? LoadUnaligned(Past(cache, key, byte))
                                    : Chunk{};
        });
      }
      CopyToPresent<0>();
      CopyToPresent<1>();
    }
  }

  // Into the L2 cache, if the keys from `first_key` on are adjacent.
  __device__ void Prefetch([[maybe_unused]] int first_key) const {
#if __CUDA_ARCH__ >= 900
    const int count = min(min(end_, params_.past_keys) - first_key, kKeys);
    if (count <= 0 || !params_.aligned || !IsElected()) return;
#pragma unroll
    for (int cache = 0; cache < 2; ++cache) {
      if (params_.caches[cache].past.key == row_bytes_)
        PrefetchBytes(Past(cache, first_key, 0), count * row_bytes_);
    }
#endif
  }

  // The lane's element among the keys from `first_key`, given that of the
  // block's first head and key.
  __device__ FloatPlace MaskPlace(const std::byte* mask, int first_key) {
    const int key = first_key + threadIdx.x % kKeys;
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

  // Writes the token to the caches. The block has copied that key before.
  __device__ void StoreEntry(const Token<kLines>& token, int position) const {
    const int byte = threadIdx.x % kWarpSize * kChunkBytes;
    if (!writes_ || position < 0 || byte >= row_bytes_) return;
#pragma unroll
    for (int cache = 0; cache < 2; ++cache)
      Store(cache, position, byte, At<Chunk>(token.rows[cache] + byte));
  }

  // Over the warp's keys, with the token in place of key `position`.
  template <bool kIsFirst>
  __device__ void Attend(int position, int next_key) {
    float weights[2 * kTiles];
    if constexpr (kPipelined) {
      AwaitCopy<0>(position);
    } else if (Holds(position)) {
      Enter(position);
    }
    Score(weights);
    if constexpr (kPipelined) StartCopy<0>(next_key);
    const float previous = largest_;
#pragma unroll
    for (const float score : weights) largest_ = fmaxf(largest_, score);
    largest_ = CombineLanes(largest_, 4, MaxOf());
    if constexpr (!kIsFirst) {
      Correct(SoftmaxWeight(previous, largest_));
    } else if constexpr (kLoops) {
      // Only a sink has been counted.
      total_ *= SoftmaxWeight(previous, largest_);
    }
#pragma unroll
    for (float& weight : weights)
      total_ += weight = SoftmaxWeight(weight, largest_);
    if constexpr (kPipelined) AwaitCopy<1>(position);
    AddValues(weights);
    if constexpr (kPipelined) {
      StartCopy<1>(next_key);
      first_key_ = next_key;
    }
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
  // Of each cache, in a lane.
  static constexpr int kChunks = 2 * kLines * kTiles;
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

  __device__ const std::byte* Past(int cache, int key, int byte) const {
    return caches_[cache].past + key * params_.caches[cache].past.key + byte;
  }

  // In the stage, where a cache's keys lie one after another. The chunks of a
  // line are swizzled, so that the lanes read them from different banks.
  __device__ static int PlaceOf(int cache, int key, int byte) {
    return (cache * kKeys + key) * kLines * Params::kLineBytes +
           (byte ^ (cache == 0 ? key % 2 * 4 : key & 6) * kChunkBytes);
  }

  // Of keys, chunk i of a tile has the number 2 * kLines * tile + i. Of values,
  // line l of its key j has 2 * kLines * tile + 2 * l + j.
  __device__ int PlaceOf(int cache, int number) const {
    const int i = number % (2 * kLines);
    const int row_bytes = kLines * Params::kLineBytes;
    return number / (2 * kLines) * 8 * row_bytes + i / 2 * Params::kLineBytes +
           (cache == 0 ? PlaceOf(0, g_, (i % 2 * 4 + t_) * kChunkBytes)
                       : PlaceOf(1, 2 * t_, g_ * kChunkBytes) + i % 2 * row_bytes);
  }

  __device__ Chunk Held(int cache, int number) const {
    if constexpr (kPipelined) {
      return stage_.Load<Chunk>(PlaceOf(cache, number));
    } else {
      return held_[cache][number];
    }
  }

  template <typename Visit>
  __device__ void VisitChunk(int cache, int first_key, int number,
                             Visit visit) const {
    const int i = number % (2 * kLines);
    visit(cache,
          first_key + number / (2 * kLines) * 8 +
              (cache == 0 ? g_ : 2 * t_ + i % 2),
          (cache == 0 ? 4 * i + t_ : i / 2 * 8 + g_) * kChunkBytes, number);
  }

  template <int kCache, typename Visit>
  __device__ void ForEachChunk(int first_key, Visit visit) const {
#pragma unroll
    for (int number = 0; number < kChunks; ++number)
      VisitChunk(kCache, first_key, number, visit);
  }

  template <typename Visit>
  __device__ void ForEachChunk(Visit visit) const {
    ForEachChunk<0>(first_key_, visit);
    ForEachChunk<1>(first_key_, visit);
  }

  template <int kCache>
  __device__ void CopyToPresent() {
    if (!writes_ || !params_.caches[kCache].copies) return;
    ForEachChunk<kCache>(
        first_key_, [&](int cache, int key, int byte, int number) {
          if (IsPast(key, byte)) Store(cache, key, byte, Held(cache, number));
        });
  }

  __device__ void Enter(int position) {
    ForEachChunk([&](int cache, int key, int /*byte*/, int number) {
      const int i = number % (2 * kLines);
      if (key != position) return;
      held_[cache][number] =
          cache == 0 ? key_chunks_.Load<Chunk>(4 * i * kChunkBytes)
                     : value_chunks_.Load<Chunk>(i / 2 * Params::kLineBytes);
    });
  }

  // Neighbouring lanes copy neighbouring chunks.
  template <int kCache>
  __device__ void StartCopy(int first_key) {
    constexpr int kRowChunks = 8 * kLines;
    constexpr int kKeysAtOnce = kWarpSize / kRowChunks;
    if (first_key < end_) {
      const int lane = threadIdx.x % kWarpSize;
      const int key = first_key + lane / kRowChunks;
      const int byte = lane % kRowChunks * kChunkBytes;
      const int64_t step = kKeysAtOnce * params_.caches[kCache].past.key;
      const int end = byte < row_bytes_ ? min(end_, params_.past_keys) : 0;
      const uint32_t visible = max(end - begin_, 0);
      const std::byte* from = Past(kCache, key, byte);
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kKeys; i += kKeysAtOnce, from += step) {
        StartLineCopy(stage_.address() + i / 8 * 8 * kRowChunks * kChunkBytes +
                          PlaceOf(kCache, i % 8 + lane / kRowChunks, byte),
                      from, static_cast<uint32_t>(key + i - begin_) < visible);
      }
    }
    CloseCopyGroup();
  }

  template <int kCache>
  __device__ void AwaitCopy(int position) {
    // The other cache's copy is the later one.
    FinishCopyGroups<1>();
    __syncwarp();
    CopyToPresent<kCache>();
    if (!Holds(position)) return;
    __syncwarp();
    const int byte = threadIdx.x % (8 * kLines) * kChunkBytes;
    stage_.Store(At<Chunk>(token_.rows[kCache] + byte),
                 PlaceOf(kCache, position - first_key_, byte));
    __syncwarp();
  }

  __device__ void Store(int cache, int key, int byte, Chunk chunk) const {
    std::byte* address =
        caches_[cache].present + key * params_.caches[cache].present.key + byte;
    if (kHow != DecodeMode::kLoops || params_.aligned) {
      At<Chunk>(address) = chunk;
    } else {
      StoreUnaligned(address, chunk);
    }
  }

  __device__ void Score(float (&scores)[2 * kTiles]) {
    float dots[kTiles][4] = {};
#pragma unroll
    for (int i = 0; i < 2 * kLines; ++i) {
      const Chunk query = query_chunks_.Load<Chunk>(4 * i * kChunkBytes);
      Chunk keys[kTiles];
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile)
        keys[tile] = Held(0, 2 * kLines * tile + i);
#pragma unroll
      for (int word = 0; word < 4; word += 2) {
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
          Multiply<kMode>({query[word], 0, query[word + 1], 0},
                          keys[tile][word], keys[tile][word + 1], dots[tile]);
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
      Chunk values[8 / kBytes][kLines];
#pragma unroll
      for (int i = 0; i < 8 / kBytes * kLines; ++i) {
        const int own = key + i / kLines;
        values[i / kLines][i % kLines] =
            Held(1, own / 2 * 2 * kLines + i % kLines * 2 + own % 2);
      }
#pragma unroll
      for (int i = 0; i < kLines * kColumnPairs; ++i) {
        const auto word = [&](int later, int number) {
          return values[later][i / kColumnPairs][number];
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
  const SharedPlace stage_;
  const Token<kLines>& token_;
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
  Chunk held_[2][kPipelined ? 1 : kChunks];
  // Hides the lane's key unless it is visible.
  float hidden_;
  float largest_ = -INFINITY;
  float total_ = 0;
  float sums_[kLines * kColumnPairs][4] = {};
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_DECODE_WARP_CUH_
