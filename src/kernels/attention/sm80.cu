// Attention on tensor cores. A block streams one head's keys and values through
// shared memory for its warps, and merges their results at the end.

#include "src/kernels/attention/attention_kernel.h"
#include "src/kernels/attention/sm80_warp.cuh"
#include "src/kernels/device/overflow.cuh"

namespace graphlease::kernels {
namespace {

constexpr int kThreads = kAttentionWarps * kWarpSize;
constexpr int kWarpQueries = AttentionTiling::kWarpQueries;
constexpr int kStepKeys = AttentionTiling::kStepKeys;

// A thread's share of copying keys or values to shared memory: the same 16-byte
// chunk of every few rows. Whatever lies past the tensor becomes zeros.
template <typename Warp>
class TileCopier {
 public:
  __device__ TileCopier(const std::byte* head, int64_t row_stride, int size,
                        int first_key, int keys)
      : next_(head + (first_key + FirstRow()) * row_stride + Byte()),
        step_(kRowsAtOnce * row_stride),
        rows_left_(Byte() < size * Warp::kElementBytes
                       ? keys - first_key - FirstRow()
                       : 0) {}

  // Each call takes the keys after the last call's.
  __device__ void Start(std::byte* tile, int tile_keys) {
    std::byte* to = tile + FirstRow() * Warp::kPitch + Byte();
#pragma unroll 1
    for (int row = 0; row < tile_keys; row += kLeastKeys) {
#pragma unroll
      for (int i = 0; i < kLeastKeys / kRowsAtOnce; ++i) {
        StartChunkCopy(to, next_, rows_left_ > 0);
        to += kRowsAtOnce * Warp::kPitch;
        next_ += step_;
        rows_left_ -= kRowsAtOnce;
      }
    }
  }

 private:
  static constexpr int kLeastKeys =
      AttentionTiling::LeastTileKeys(Warp::kRowBytes);
  static constexpr int kChunks = Warp::kRowBytes / 16;
  static constexpr int kRowsAtOnce = kThreads / kChunks;

  __device__ static int FirstRow() { return threadIdx.x / kChunks; }
  __device__ static int Byte() { return threadIdx.x % kChunks * 16; }

  const std::byte* next_;
  const int64_t step_;
  int rows_left_;
};

// The warps that split the keys of the same queries exchange their results, and
// each finishes a share of the columns.
template <typename Warp>
__device__ void MergeAndStore(const AttentionParams& params, const Warp& warp,
                              int split, Quad* shared, std::byte* head) {
  const int splits = params.tiling.splits;
  shared[threadIdx.x] = warp.Statistics();
#pragma unroll
  for (int group = 0; group < Warp::kColumnGroups; ++group) {
    shared[(1 + group) * kThreads + threadIdx.x] = warp.Sums(group);
  }
  __syncthreads();

  const Quad* peers = shared + threadIdx.x - split * kWarpSize;
  Quad statistics[kAttentionWarps];
#pragma unroll
  for (int peer = 0; peer < kAttentionWarps; ++peer) {
    statistics[peer] = peer < splits ? peers[peer * kWarpSize]
                                     : Quad{-INFINITY, -INFINITY, 0, 0};
  }
  float weights[kAttentionWarps][2];
  float inverses[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    float largest = -INFINITY;
#pragma unroll
    for (const Quad& peer : statistics) largest = fmaxf(largest, peer[half]);
    float total = 0;
#pragma unroll
    for (int peer = 0; peer < kAttentionWarps; ++peer) {
      const float weight = SoftmaxWeight(statistics[peer][half], largest);
      weights[peer][half] = WithoutNan(weight);
      total += weight * statistics[peer][2 + half];
    }
    inverses[half] = InverseOfTotal(params.rules, total);
  }

  for (int group = split; 8 * group < params.value_size; group += splits) {
    Quad sums = {};
#pragma unroll
    for (int peer = 0; peer < kAttentionWarps; ++peer) {
      if (peer >= splits) break;
      const Quad part = peers[(1 + group) * kThreads + peer * kWarpSize];
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[i] += weights[peer][i / 2] * part[i];
    }
    const int column = 8 * group + warp.FirstColumn();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (warp.Query(half) >= params.queries || column >= params.value_size)
        break;
      std::byte* pair = head + warp.Query(half) * params.output.row_stride +
                        column * params.output.column_stride;
      const float first = sums[2 * half] * inverses[half];
      const float second = sums[2 * half + 1] * inverses[half];
      if constexpr (Warp::kType != DataType::kFloat32) {
        At<uint32_t>(pair) = PackPair(first, second, Warp::kType);
      } else if (params.output_type == DataType::kFloat32) {
        At<float2>(pair) = {first, second};
      } else {
        const float both[] = {first, second};
        CheckOverflow(both, params.overflow);
        At<uint32_t>(pair) = PackPair(first, second, params.output_type);
      }
    }
  }
}

template <MmaMode kMode, int kSize>
__global__ void __launch_bounds__(kThreads)
    AttendOnTensorCores(const std::byte* query, const std::byte* key,
                        const std::byte* value, const std::byte* mask,
                        const std::byte* lengths, const std::byte* sinks,
                        std::byte* output,
                        const __grid_constant__ AttentionParams params) {
  using Warp = AttentionWarp<kMode, kSize>;
  extern __shared__ Quad shared[];
  const AttentionTiling& tiling = params.tiling;

  const auto [query_block, head, kv_head, batch] = AttentionBlock(params);
  query += HeadOffset(params.query, batch, head);
  key += HeadOffset(params.key, batch, kv_head);
  value += HeadOffset(params.value, batch, kv_head);
  mask += HeadOffset(params.mask, MaskBatch(params, batch), head);
  output += HeadOffset(params.output, batch, head);

  const int warp_index = threadIdx.x / kWarpSize;
  const int split = warp_index % tiling.splits;
  const int block_queries = kWarpQueries * kAttentionWarps / tiling.splits;
  const int first_query =
      query_block * block_queries + warp_index / tiling.splits * kWarpQueries;
  if (params.extras.has_lengths) AwaitEarlierWork();
  const VisibleKeys visible(params, lengths, batch);
  const int block_first_key =
      visible.Begin(query_block * block_queries) / kStepKeys * kStepKeys;
  const int block_key_limit =
      visible.End((query_block + 1) * block_queries - 1);
  const int warp_key_limit = first_query < params.queries
                                 ? visible.End(first_query + kWarpQueries - 1)
                                 : 0;

  // A stage is a tile of keys and then one of values.
  const int tile_bytes = tiling.tile_keys * Warp::kPitch;
  const auto stage_at = [&](int stage) {
    return reinterpret_cast<std::byte*>(shared) + stage * 2 * tile_bytes;
  };
  TileCopier<Warp> key_copier(key, params.key.row_stride, params.head_size,
                              block_first_key, visible.count());
  TileCopier<Warp> value_copier(value, params.value.row_stride,
                                params.value_size, block_first_key,
                                visible.count());
  const auto start_stage = [&](int stage, int first_key) {
    if (first_key >= block_key_limit) return;
    key_copier.Start(stage_at(stage), tiling.tile_keys);
    value_copier.Start(stage_at(stage) + tile_bytes, tiling.tile_keys);
  };
  Warp warp(params, visible, first_query, query, mask);
  int own_key = block_first_key + split * kStepKeys;

  AwaitPredecessor();
  start_stage(0, block_first_key);
  warp.LoadQueries();
  if (params.extras.has_sinks && split == 0)
    warp.StartWith(LoadSink(params.extras, sinks, head));
  warp.LoadMask(own_key);

  int stage = 0;
  for (int tile_start = block_first_key; tile_start < block_key_limit;
       tile_start += tiling.tile_keys) {
    const int tile_end = tile_start + tiling.tile_keys;
    FinishChunkCopies();
    __syncthreads();
    if (tiling.stages == 2) start_stage(1 - stage, tile_end);
#pragma unroll 1
    while (own_key < min(tile_end, warp_key_limit)) {
      const std::byte* keys =
          stage_at(stage) + (own_key - tile_start) * Warp::kPitch;
      warp.Attend(keys, keys + tile_bytes, own_key);
      own_key += tiling.splits * kStepKeys;
      if (own_key < warp_key_limit) warp.LoadMask(own_key);
    }
    if (tiling.stages == 2) {
      stage = 1 - stage;
    } else if (tile_end < block_key_limit) {
      __syncthreads();
      start_stage(0, tile_end);
    }
  }
  // The merge reuses the tiles' memory.
  __syncthreads();
  MergeAndStore(params, warp, split, shared, output);
}

template <MmaMode kMode>
AttentionKernel KernelOfSize(int padded_size) {
  if (padded_size == 32) return AttendOnTensorCores<kMode, 32>;
  if (padded_size == 64) return AttendOnTensorCores<kMode, 64>;
  if (padded_size == 256) return AttendOnTensorCores<kMode, 256>;
  return AttendOnTensorCores<kMode, 128>;
}

}  // namespace

AttentionKernel TensorCoreAttentionKernel(DataType type, bool allow_tf32,
                                          int padded_size) {
  if (type == DataType::kFloat16)
    return KernelOfSize<MmaMode::kFloat16>(padded_size);
  if (type == DataType::kBFloat16)
    return KernelOfSize<MmaMode::kBFloat16>(padded_size);
  return allow_tf32 ? KernelOfSize<MmaMode::kTf32>(padded_size)
                    : KernelOfSize<MmaMode::kSplitTf32>(padded_size);
}

}  // namespace graphlease::kernels
