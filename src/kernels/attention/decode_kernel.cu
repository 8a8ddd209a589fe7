#include <cmath>
#include <cstddef>
#include <cstdint>

#include "src/kernels/attention/common.cuh"
#include "src/kernels/attention/decode_kernel.h"
#include "src/kernels/attention/decode_token.cuh"
#include "src/kernels/attention/decode_warp.cuh"
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/bulk_copy.cuh"
#include "src/kernels/device/cluster.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/tensor/step_limits.h"

namespace graphlease::kernels {
namespace {

using Params = CachedAttentionParams;
constexpr int kThreads = Params::kWarps * kWarpSize;

__device__ int64_t OffsetOf(const Params::Tensor& tensor, int head) {
  return tensor.start + blockIdx.z * tensor.batch + head * tensor.head;
}

// The key that the token takes the place of.
class EntryPosition {
 public:
  __device__ EntryPosition(const Params& params, const std::byte* position)
      : params_(params),
        halves_{
            {position, DataType::kFloat32, params.has_position},
            {position + 4, DataType::kFloat32,
             params.has_position && params.position_type == DataType::kInt64}},
        keys_(Early(params.has_entries ? params.keys : 0)) {}

  __device__ void Load() {
    bits_ = {halves_[0].LoadBits(), halves_[1].LoadBits()};
  }

  // Or -1.
  __device__ int Resolve() const {
    if (!halves_[0].exists()) return keys_ - 1;
    return LoadIndex(reinterpret_cast<const std::byte*>(&bits_),
                     halves_[1].exists() ? DataType::kInt64 : DataType::kInt32,
                     keys_, params_.index_error);
  }

 private:
  const Params& params_;
  const FloatPlace halves_[2];
  const int keys_;
  uint2 bits_;
};

// Joins the warps' partials, and then in the cluster's first block the blocks'.
// A warp takes a head, and a lane a few columns.
template <DataType kType, int kLines>
class Joiner {
 public:
  // The whole cluster, of this many blocks, calls it.
  __device__ Joiner(const Params& params, std::byte* partials, int heads,
                    std::byte* output, int blocks, uint64_t& arrivals)
      : Joiner(params, partials + min(WarpNumber(), heads - 1) * kHeadBytes,
               WarpNumber() < heads, threadIdx.x % kWarpSize * kOwn,
               output + threadIdx.x / kWarpSize * params.output.head, blocks,
               arrivals) {
#if __CUDA_ARCH__ >= 900
    if (blocks == 1) return;
    if (threadIdx.x == 0) {
      arrivals_.Initialize(1);
      PublishBarriers();
      arrivals_.ArriveAndExpect((blocks - 1) * heads *
                                (kWarpSize * sizeof(Sums) + sizeof(float2)));
    }
    AwaitClusterStart();
#endif
  }

  // The whole cluster calls it, after each block's barrier.
  __device__ void Finish() const {
    if (!has_head_) return;
    Partial joined = Join(0);
#if __CUDA_ARCH__ >= 900
    if (blocks_ > 1) {
      if (blockIdx.x > 0) return Send(joined);
      sums_.Store(joined.sums, Params::kWarps * kBytes);
      scores_.Store(joined.scores, Params::kWarps * kBytes);
      arrivals_.Await(0);
      joined = Join(Params::kWarps);
    }
#endif
    const float inverse = InverseOfTotal(rules_, joined.scores.y);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) output_.Store(joined.sums[i] *= inverse, i);
    if (output_.exists()) CheckOverflow(joined.sums.values, overflow_);
  }

  // In place of Finish(). `first_head` has this block's partial of that head.
  __device__ void Spill(std::byte* first_head) const {
    if (!has_head_) return;
    const Partial joined = Join(0);
    auto* const partial = reinterpret_cast<float*>(
        first_head + threadIdx.x / kWarpSize * gridDim.x * kBytes);
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) partial[lane * kOwn + i] = joined.sums[i];
    if (lane == 0)
      *reinterpret_cast<float2*>(partial + kWarpSize * kOwn) = joined.scores;
  }

 private:
  static constexpr int kBytes = PartialBytes(kType, kLines);
  static constexpr int kHeadBytes = Params::kPartials * kBytes;
  static constexpr int kOwn =
      kLines * Params::kLineBytes / SizeOf(kType) / kWarpSize;
  using Sums = Packed<float, kOwn>;

  struct Partial {
    Sums sums;
    float2 scores;  // The largest, and the total weight.
  };

  __device__ Joiner(const Params& params, std::byte* head, bool has_head,
                    int column, std::byte* output, int blocks,
 uint64_t& arrivals)
      : sums_(head + column * sizeof(float)),
        scores_(head + kWarpSize * sizeof(Sums)),
        output_(output + column * FloatBytes(params.output_type),
                params.output_type, column < params.head_size),
        has_head_(Early<uint32_t>(has_head)),
        rules_(Settled(params.rules)),
        overflow_(Settled(params.overflow)),
        blocks_(Early(blocks)),
        arrivals_{SharedAddress(&arrivals)} {
    if (!has_head || blocks_ == 1) return;
    for (int i = blocks_; i < Params::kMaxClusterBlocks; ++i) {
      sums_.Store(Sums{}, (Params::kWarps + i) * kBytes);
      scores_.Store(float2{-INFINITY, 0}, (Params::kWarps + i) * kBytes);
    }
  }

#if __CUDA_ARCH__ >= 900
  __device__ void Send(const Partial& partial) const {
    const int own = (Params::kWarps + blockIdx.x) * kBytes;
    const uint32_t arrivals = InBlock(arrivals_.address, 0);
    const auto send = [&](const SharedPlace& place, int i, float value) {
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 "
          "[%0], %1, [%2];" ::"r"(InBlock(place.address(), 0) + own + 4 * i),
          "f"(value), "r"(arrivals)
          : "memory");
    };
#pragma unroll
    for (int i = 0; i < kOwn; ++i) send(sums_, i, partial.sums[i]);
    const int lane = threadIdx.x % kWarpSize;
    if (lane < 2)
      send(scores_, lane, lane == 0 ? partial.scores.x : partial.scores.y);
  }
#endif

  __device__ Partial Join(int first) const {
    Partial parts[Params::kWarps];
#pragma unroll
    for (int i = 0; i < Params::kWarps; ++i) {
      parts[i] = {sums_.Load<Sums>((first + i) * kBytes),
                  scores_.Load<float2>((first + i) * kBytes)};
    }
    const auto larger = [&](int i) {
      return fmaxf(parts[i].scores.x, parts[i + 1].scores.x);
    };
    static_assert(Params::kWarps == 8);
    Partial joined = {.scores = {fmaxf(fmaxf(larger(0), larger(2)),
                                       fmaxf(larger(4), larger(6)))}};
#pragma unroll
    for (const Partial& part : parts) {
      const float weight = SoftmaxWeight(part.scores.x, joined.scores.x);
      joined.scores.y += weight * part.scores.y;
#pragma unroll
      for (int i = 0; i < kOwn; ++i)
        joined.sums[i] += WithoutNan(weight) * part.sums[i];
    }
    return joined;
  }

  const SharedPlace sums_;
  const SharedPlace scores_;
  const FloatPlace output_;
  const uint32_t has_head_;
  const SoftmaxRules rules_;
  int32_t* const overflow_;
  const int blocks_;
  // Counts the bytes that the first block gets from the others.
  const Barrier arrivals_;
};

template <MmaMode kMode, int kLines, DecodeMode kHow>
__global__ void __launch_bounds__(kThreads, kHow == DecodeMode::kPipelined ? 2 : 1)
    AttendToCache(const std::byte* query, const std::byte* key,
                  const std::byte* value, const std::byte* past_keys,
                  const std::byte* past_values, const std::byte* cos,
                  const std::byte* sin, const std::byte* position,
                  const std::byte* mask, const std::byte* lengths,
                  const std::byte* sinks, const std::byte* query_scale,
 const std::byte* key_scale, std::byte* present_keys,
                  std::byte* present_values, std::byte* output,
                  const __grid_constant__ Params params) {
  using Warp = CacheWarp<kMode, kLines, kHow>;
  constexpr bool kLoops = Warp::kLoops;
  constexpr DataType kType = ElementTypeOf(kMode);
  constexpr int kStageBytes = Warp::kPipelined ? Params::kWarpStageBytes : 0;
  extern __shared__ __align__(128) std::byte stages[];
  std::byte* const partials = stages + Params::kWarps * kStageBytes;
  __shared__ uint64_t arrivals;
  __shared__ Token<kLines> token;
  __shared__ typename Warp::Mask masks[Params::kWarps];
  if (params.caches_are_idle) ReleaseSuccessor();

  // From the shuffle, the compiler knows that its lanes branch together.
  const int warp_number = __shfl_sync(kAllLanes, WarpNumber(), 0);
  const int kv_head = blockIdx.y / params.clusters_per_kv_head;
  const int earlier_heads =
      blockIdx.y % params.clusters_per_kv_head * params.block_heads;
  const int head = kv_head * params.heads_per_kv_head + earlier_heads;
  const int heads =
      min(params.block_heads, params.heads_per_kv_head - earlier_heads);
  const auto& [keys, values] = params.caches;
  Warp warp(params,
            {past_keys + OffsetOf(keys.past, kv_head),
             present_keys + OffsetOf(keys.present, kv_head)},
            {past_values + OffsetOf(values.past, kv_head),
             present_values + OffsetOf(values.present, kv_head)},
            earlier_heads == 0, heads, token, masks[warp_number],
            partials + warp_number * PartialBytes(kType, kLines),
            stages + warp_number * kStageBytes);
  const TokenSource source = {key + OffsetOf(keys.entry, kv_head),
                              value + OffsetOf(values.entry, kv_head),
                              query + OffsetOf(params.query, head),
                              cos + OffsetOf(params.cos, 0),
                              sin + OffsetOf(params.sin, 0)};
  TokenStager<kType, kLines> stager(params, source, heads, token);
  const NormalizingStager<kType, kLines> normalizer(params, source, query_scale,
                                                    key_scale);
  const bool normalizes = kLoops && params.norms.present;
  if (normalizes) normalizer.Prefetch();
  EntryPosition entry(params, position + OffsetOf(params.position, 0));
  const bool splits = kLoops && params.splits != nullptr;
  const Joiner<kType, kLines> joiner(params, partials, heads,
                                     output + OffsetOf(params.output, head),
                                     splits ? 1 : gridDim.x, arrivals);
  mask += OffsetOf(params.mask, head);
  int first_key = (warp_number * gridDim.x + blockIdx.x) * Warp::kKeys;
  if (!params.caches_are_idle) {
    AwaitEarlierWork();
    ReleaseSuccessor();
  }
  const int pass_keys = Params::kWarps * gridDim.x * Warp::kKeys;
  int key_limit = params.keys;
  if constexpr (kLoops) {
    key_limit = __shfl_sync(kAllLanes, KeysPresent(params.extras, lengths, blockIdx.z, params.keys), 0);
    const int window = params.extras.window;
    const int begin = window > 0 ? max(key_limit - window, 0) : 0;
    warp.Restrict(begin, key_limit);
    if (first_key + Warp::kKeys <= begin)
      first_key +=
          ((begin - first_key - Warp::kKeys) / pass_keys + 1) * pass_keys;
  }
  warp.Load(first_key);
  // Pipelined or not, a warp has only one pass's loads in flight.
  const int prefetched_passes = params.ahead;
  if constexpr (kLoops) {
    for (int i = 1; i <= prefetched_passes; ++i)
      warp.Prefetch(first_key + i * pass_keys);
  }
  const FloatPlace first_mask = warp.MaskPlace(mask, first_key);

  AwaitEarlierWork();
  if (!normalizes) stager.Load();
  const uint32_t mask_bits = first_mask.LoadBits();
  entry.Load();
  if (normalizes) {
    normalizer.Stage(heads, token);
  } else {
    stager.Stage();
  }
  warp.StageMask(first_mask, mask_bits);
  const int entry_key = entry.Resolve();
  if (kLoops && params.extras.has_sinks && warp_number == 0 && blockIdx.x == 0)
    warp.StartWithSinks(sinks, head, heads);
  __syncthreads();
  // The first pass stands apart, so that it waits for none of the loop's work.
  if (!kLoops || first_key < key_limit)
    warp.template Attend<true>(entry_key, first_key + pass_keys);
  first_key += pass_keys;
  if (kLoops && first_key < key_limit) {
    FloatPlace place = warp.MaskPlace(mask, first_key);
    uint32_t bits = place.LoadBits();
    do {
      if constexpr (!Warp::kPipelined) warp.Load(first_key);
      __syncwarp();
      warp.StageMask(place, bits);
      __syncwarp();
      first_key += pass_keys;
      place = warp.MaskPlace(mask, first_key);
      bits = place.LoadBits();
      if (params.loop_ahead > 0) warp.Prefetch(first_key + (params.loop_ahead - 1) * pass_keys);
      warp.template Attend<false>(entry_key, first_key);
    } while (first_key < key_limit);
  }
  warp.Share();
  __syncthreads();
  // The block that copied that key, and a warp that seldom has a head to join.
  if (warp_number == Params::kWarps - 1) {
    const int held_by = entry_key / Warp::kKeys;
    if ((splits ? held_by % gridDim.x : held_by & (gridDim.x - 1)) == blockIdx.x)
      warp.StoreEntry(token, entry_key);
  }
  if (splits) {
    const int64_t all_heads =
        gridDim.y / params.clusters_per_kv_head * params.heads_per_kv_head;
    joiner.Spill(params.splits +
                 ((blockIdx.z * all_heads + head) * gridDim.x + blockIdx.x) *
                     PartialBytes(kType, kLines));
  } else {
    joiner.Finish();
  }
}

// Each row of the block's threads joins a part of the splits.
__global__ void __launch_bounds__(kJoinParts* kMaxCachedHeadSize)
    JoinSplits(std::byte* output, const __grid_constant__ Params params,
               int blocks, int partial_bytes) {
  __shared__ float3 parts[kJoinParts][kMaxCachedHeadSize];
  const int floats = partial_bytes / sizeof(float);
  const float* const sums =
      reinterpret_cast<const float*>(params.splits) +
      (int64_t{blockIdx.y} * gridDim.x + blockIdx.x) * blocks * floats;
  const float* const scores = sums + floats - 4;
  // The largest score, the total weight, and the sum for the thread's column.
  float3 joined = {-INFINITY, 0, 0};
  const auto add = [&joined](float3 part) {
    const float largest = fmaxf(joined.x, part.x);
    const float own = SoftmaxWeight(joined.x, largest);
    const float other = SoftmaxWeight(part.x, largest);
    joined = {largest, own * joined.y + other * part.y,
              WithoutNan(own) * joined.z + WithoutNan(other) * part.z};
  };
  AwaitPredecessor();
#pragma unroll 4
  for (int i = threadIdx.y; i < blocks; i += kJoinParts) {
    add({__ldcg(scores + i * floats), __ldcg(scores + i * floats + 1),
         __ldcg(sums + i * floats + threadIdx.x)});
  }
  parts[threadIdx.y][threadIdx.x] = joined;
  __syncthreads();
  if (threadIdx.y > 0) return;
#pragma unroll
  for (int i = 1; i < kJoinParts; ++i) add(parts[i][threadIdx.x]);
  const float sum = joined.z * InverseOfTotal(params.rules, joined.y);
  const Params::Tensor& out = params.output;
  StoreFloat(output + out.start + blockIdx.y * out.batch +
                 blockIdx.x * out.head +
                 threadIdx.x * FloatBytes(params.output_type),
             params.output_type, sum);
  CheckOverflow(sum, params.overflow);
}

template <MmaMode kMode, DecodeMode kHow>
CachedAttentionKernel KernelFor(int lines) {
  if constexpr (ElementTypeOf(kMode) == DataType::kFloat32) {
    if (lines == 4) return AttendToCache<kMode, 4, kHow>;
  }
  return lines == 1 ? AttendToCache<kMode, 1, kHow>
                    : AttendToCache<kMode, 2, kHow>;
}

template <MmaMode kMode>
CachedAttentionKernel KernelFor(int lines, DecodeMode mode) {
  using enum DecodeMode;
  if (mode == kOnePass) return KernelFor<kMode, kOnePass>(lines);
  if constexpr (ElementTypeOf(kMode) != DataType::kFloat32) {
    if (mode == kPipelined) return KernelFor<kMode, kPipelined>(lines);
  }
  return KernelFor<kMode, kLoops>(lines);
}

}  // namespace

CachedAttentionKernel CachedAttentionKernelFor(DataType type, int lines,
                                               DecodeMode mode) {
  using enum MmaMode;
  if (type == DataType::kFloat16) return KernelFor<kFloat16>(lines, mode);
  if (type == DataType::kBFloat16) return KernelFor<kBFloat16>(lines, mode);
  return KernelFor<kSplitTf32>(lines, mode);
}

JoinSplitsKernel GetJoinSplitsKernel() { return JoinSplits; }

}  // namespace graphlease::kernels
