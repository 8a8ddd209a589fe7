#include "src/kernels/attention/common.cuh"
#include "src/kernels/attention/mask_tiles_kernel.h"
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

// A key whose term is at most kLow has no weight beside one whose term is at
// least kAnchor. Exporters hide keys with -10,000 or less.
constexpr float kLow = -9000;
constexpr float kAnchor = -500;
// An element of a key that could make up that difference.
constexpr float kHugeKey = 512;

// Hidden, if all of the queries turn out to have an anchor.
constexpr uint8_t kLowTile = 3;
constexpr int kWarpsPerTile = MaskTiles::kQueries / MaskTiles::kWarpQueries;
constexpr int kChunkStride = kWarpsPerTile * kWarpSize * 16;
// How many keys a warp loads at once.
constexpr int kStepKeys = 64;

// What a thread has seen of one tile.
struct Summary {
  bool any_term = false;
  bool any_high = false;
  bool any_finite = false;
};

template <typename Bits>
class MaskCutter {
 public:
  // `rows` are the two that the thread has scores of.
  __device__ MaskCutter(const AttentionParams& params,
                        const std::byte* const (&rows)[2], bool aligned)
      : params_(params), rows_(rows), aligned_(aligned) {}

  __device__ void Cut(int first_key, std::byte* to, Summary& summary,
                      bool (&anchored)[2]) const {
    constexpr int kPairs = kStepKeys / 4;
    constexpr int kPairsInChunk = 16 / sizeof(Pair);
    first_key += 2 * (threadIdx.x % 4);
    Packed<Pair, kPairsInChunk> chunks[kPairs / kPairsInChunk];
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      chunks[i / kPairsInChunk][i % kPairsInChunk] =
          Load(rows_[i % 2], first_key + i / 2 * 8);
    }
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i) {
      if (first_key + i / 4 * 8 + i % 2 >= params_.keys) continue;
      float term = FloatFromBits(
          chunks[i / 2 / kPairsInChunk][i / 2 % kPairsInChunk][i % 2],
          sizeof(Bits) == 4 ? DataType::kFloat32 : params_.mask_type);
      if (term >= params_.rules.fill_threshold) term = -term;
      summary.any_term |= term != 0;
      summary.any_high |= !(term <= kLow);
      summary.any_finite |= term != -INFINITY;
      anchored[i / 2 % 2] |= term >= kAnchor;
    }
#pragma unroll
    for (int i = 0; i < kPairs / kPairsInChunk; ++i)
      At<Packed<Pair, kPairsInChunk>>(to + i * kChunkStride) = chunks[i];
  }

 private:
  using Pair = Packed<Bits, 2>;

  __device__ Pair Load(const std::byte* row, int key) const {
    const int64_t stride = params_.mask.column_stride;
    Pair pair = {};
    if (aligned_) {
      if (key < params_.keys) pair = At<Pair>(row + key * sizeof(Bits));
    } else {
      if (key < params_.keys) pair[0] = At<Bits>(row + key * stride);
      if (key + 1 < params_.keys) pair[1] = At<Bits>(row + (key + 1) * stride);
    }
    return pair;
  }

  const AttentionParams& params_;
  const std::byte* const (&rows_)[2];
  const bool aligned_;
};

__global__ void __launch_bounds__(kMaxCuttingWarps* kWarpSize)
    CutMask(const std::byte* mask,
            const __grid_constant__ AttentionParams params,
            const __grid_constant__ MaskTiles tiles, bool has_aligned_pairs) {
  __shared__ uint32_t anchored_rows;
  const int lane = threadIdx.x % kWarpSize;
  const int quarter = blockIdx.x % kWarpsPerTile;
  const uint32_t tile_row = blockIdx.x / kWarpsPerTile;
  const int query_tile = tile_row % tiles.query_tiles;
  const int head = tile_row / tiles.query_tiles % tiles.heads;
  const int batch = tile_row / tiles.query_tiles / tiles.heads;
  const std::byte* rows[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int query = query_tile * MaskTiles::kQueries +
                      quarter * MaskTiles::kWarpQueries + 8 * half + lane / 4;
    rows[half] = mask + HeadOffset(params.mask, batch, head) +
                 min(query, params.queries - 1) * params.mask.row_stride;
  }
  const int64_t first_tile = tiles.TileOf(batch, head, query_tile);
  uint8_t* const classes =
      reinterpret_cast<uint8_t*>(tiles.classes + first_tile) + quarter;
  if (threadIdx.x == 0) anchored_rows = 0;
  __syncthreads();
  AwaitPredecessor();

  bool anchored[2] = {};
  for (int tile = threadIdx.x / kWarpSize; tile < tiles.key_tiles;
       tile += blockDim.x / kWarpSize) {
    std::byte* to = tiles.terms + (first_tile + tile) * tiles.TileBytes() +
                    (quarter * kWarpSize + lane) * 16;
    Summary summary;
    for (int key = tile * tiles.keys; key < (tile + 1) * tiles.keys;
         key += kStepKeys) {
      if (tiles.wide) {
        MaskCutter<uint32_t>(params, rows, has_aligned_pairs)
            .Cut(key, to, summary, anchored);
      } else {
        MaskCutter<uint16_t>(params, rows, has_aligned_pairs)
            .Cut(key, to, summary, anchored);
      }
      to += MaskTiles::kQueries * kStepKeys * (tiles.wide ? 4 : 2);
    }
    uint8_t kind = MaskTiles::kMixed;
    if (!__any_sync(kAllLanes, summary.any_term)) {
      kind = MaskTiles::kOpen;
    } else if (tiles.hides && !__any_sync(kAllLanes, summary.any_high)) {
      kind = __any_sync(kAllLanes, summary.any_finite) ? kLowTile
                                                       : MaskTiles::kHidden;
    }
    if (lane == 0) classes[tile * kWarpsPerTile] = kind;
  }
  const uint32_t found = __reduce_or_sync(
      kAllLanes, (uint32_t{anchored[0]} | uint32_t{anchored[1]} << 8)
                     << lane / 4);
  if (lane == 0) atomicOr(&anchored_rows, found);
  __syncthreads();

  // A query that is masked throughout weighs its masked keys.
  const bool all_anchored = anchored_rows == (1 << MaskTiles::kWarpQueries) - 1;
  for (int tile = threadIdx.x; tile < tiles.key_tiles; tile += blockDim.x) {
    uint8_t& kind = classes[tile * kWarpsPerTile];
    if (kind == kLowTile)
      kind = all_anchored ? MaskTiles::kHidden : MaskTiles::kMixed;
  }
}

// The bits of the largest magnitudes that this thread finds in the rows, among
// the even elements and among the odd ones.
__device__ uint32_t LargestBits(const std::byte* first, int64_t row_stride,
                                int rows, int size) {
  constexpr int kLanesPerRow = 8;
  constexpr uint32_t kMagnitudes = 0x7fff7fff;
  uint32_t largest = 0;
  for (int byte = threadIdx.x % kLanesPerRow * 16; byte < 2 * size;
       byte += kLanesPerRow * 16) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = (i * kUnusualTilesThreads + threadIdx.x) / kLanesPerRow;
      const auto words = At<Packed<uint32_t, 4>>(
          first + min(row, rows - 1) * row_stride + byte);
#pragma unroll
      for (const uint32_t word : words.values)
        largest = __vmaxu2(largest, word & kMagnitudes);
    }
  }
  return largest;
}

__global__ void __launch_bounds__(kUnusualTilesThreads)
    FindUnusualTiles(const std::byte* key, const std::byte* value,
                     uint8_t* unusual,
                     const __grid_constant__ AttentionParams params,
                     const __grid_constant__ MaskTiles tiles) {
  const int tile = blockIdx.x % tiles.key_tiles;
  const int batch = blockIdx.x / tiles.key_tiles;
  const int kv_heads = params.heads / params.heads_per_kv_head;
  const int first_key = tile * tiles.keys;
  const int rows = min(tiles.keys, params.keys - first_key);
  const uint32_t* const classes =
      tiles.classes + tiles.TileOf(MaskBatch(params, batch), 0, 0) + tile;
  AwaitPredecessor();

  bool hidden = false;
  for (int64_t i = threadIdx.x; i < int64_t{tiles.heads} * tiles.query_tiles;
       i += blockDim.x)
    hidden |= classes[i * tiles.key_tiles] == MaskTiles::kAllHidden;
  // Nothing asks about a tile that is hidden from no query.
  if (__syncthreads_or(hidden) == 0) return;
  for (int head = blockIdx.y; head < kv_heads; head += gridDim.y) {
    const auto largest = [&](const std::byte* first,
                             const AttentionParams::Tensor& tensor, int size) {
      return LargestBits(first + HeadOffset(tensor, batch, head) +
                             first_key * tensor.row_stride,
                         tensor.row_stride, rows, size);
    };
    const uint32_t keys = largest(key, params.key, params.head_size);
    const uint32_t values = largest(value, params.value, params.value_size);
    const int any = __syncthreads_or(
        __vcmpgeu2(keys, PackPair(kHugeKey, kHugeKey, params.type)) |
        __vcmpgeu2(values, PackPair(INFINITY, INFINITY, params.type)));
    if (threadIdx.x == 0) {
      unusual[(int64_t{batch} * kv_heads + head) * tiles.key_tiles + tile] =
          any != 0;
    }
  }
}

}  // namespace

CutMaskKernel GetCutMaskKernel() { return CutMask; }

FindUnusualTilesKernel GetFindUnusualTilesKernel() { return FindUnusualTiles; }

}  // namespace graphlease::kernels
