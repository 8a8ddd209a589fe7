#include "src/kernels/attention/common.cuh"
#include "src/kernels/attention/mask_tiles_kernel.h"
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/device/warpgroup.cuh"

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

// NaN if either is.
__device__ float Larger(float a, float b) {
  float larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
  return larger;
}

// A thread's terms for kStepKeys keys of its two queries.
template <bool kWide, bool kHasPairs>
class Terms {
 public:
  static constexpr int kBytes = kWide ? 4 : 2;

  // The last keys stand in for those that the mask lacks.
  __device__ Terms(const AttentionParams& params, const std::byte* head,
                   const int64_t (&rows)[2], int first_key) {
    first_key += 2 * (threadIdx.x % 4);
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      const std::byte* const row = head + rows[i % 2];
      const int key = first_key + i / 2 * 8;
      const auto term = [&](int at) -> uint32_t {
        const std::byte* const from =
            row + min(at, params.keys - 1) * params.mask.column_stride;
        return kWide ? At<uint32_t>(from) : At<uint16_t>(from);
      };
      const std::byte* const pair =
          row + int64_t{min(key, params.keys - 2)} * kBytes;
      if constexpr (kWide) {
        const uint2 both =
            kHasPairs ? At<uint2>(pair) : uint2{term(key), term(key + 1)};
        words_[2 * i] = both.x;
        words_[2 * i + 1] = both.y;
      } else {
        words_[i] =
            kHasPairs ? At<uint32_t>(pair) : term(key) | term(key + 1) << 16;
      }
    }
  }

  __device__ bool operator==(const Terms& other) const {
    uint32_t difference = 0;
#pragma unroll
    for (int i = 0; i < kWords; ++i) difference |= words_[i] ^ other.words_[i];
    return difference == 0;
  }

  __device__ bool AreZeros() const {
    uint32_t any = 0;
#pragma unroll
    for (int i = 0; i < kWords; ++i) any |= words_[i];
    return (any & (kWide ? 0x7fffffff : 0x7fff7fff)) == 0;
  }

  // Of each query, with a fill for what it leaves as the score.
  __device__ void TakeLargest(const AttentionParams& params,
                              float (&largest)[2]) const {
    AsType(params.type, [&](DataType type) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        float term = kWide ? __uint_as_float(words_[i % kWords])
                           : FloatFromBits(words_[i / 2] >> i % 2 * 16, type);
        if (kWide && term >= params.rules.fill_threshold) term = -term;
        largest[i / 2 % 2] = Larger(largest[i / 2 % 2], term);
      }
    });
  }

  __device__ void Store(std::byte* to) const {
#pragma unroll
    for (int i = 0; i < kWords; i += 4) {
      At<uint4>(to + i / 4 * kChunkStride) = {words_[i], words_[i + 1],
                                              words_[i + 2], words_[i + 3]};
    }
  }

 private:
  static constexpr int kCount = kStepKeys / 2;
  static constexpr int kWords = kCount * kBytes / 4;

  uint32_t words_[kWords];
};

template <bool kWide, bool kHasPairs>
__global__ void __launch_bounds__(kMaxCuttingWarps* kWarpSize)
    CutMask(const std::byte* mask,
            const __grid_constant__ AttentionParams params,
            const __grid_constant__ MaskTiles tiles) {
  using Step = Terms<kWide, kHasPairs>;
  __shared__ uint32_t anchored_rows;
  const int lane = threadIdx.x % kWarpSize;
  const int quarter = blockIdx.x % kWarpsPerTile;
  const uint32_t tile_row = blockIdx.x / kWarpsPerTile;
  const int query_tile = tile_row % tiles.query_tiles;
  const int head = tile_row / tiles.query_tiles % tiles.heads;
  const int batch = tile_row / tiles.query_tiles / tiles.heads;
  int64_t rows[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int query = query_tile * MaskTiles::kQueries +
                      quarter * MaskTiles::kWarpQueries + 8 * half + lane / 4;
    rows[half] = min(query, params.queries - 1) * params.mask.row_stride;
  }
  const std::byte* const own = mask + HeadOffset(params.mask, batch, head);
  const std::byte* const first = mask + HeadOffset(params.mask, 0, head);
  const int64_t first_tile = tiles.TileOf(batch, head, query_tile);
  uint8_t* const classes =
      reinterpret_cast<uint8_t*>(tiles.classes + first_tile) + quarter;
  if (threadIdx.x == 0) anchored_rows = 0;
  __syncthreads();
  AwaitPredecessor();

  uint32_t anchored = 0;
#pragma unroll 1
  for (int tile = threadIdx.x / kWarpSize; tile < tiles.key_tiles;
       tile += blockDim.x / kWarpSize) {
    std::byte* const to = tiles.terms +
                          (first_tile + tile) * tiles.TileBytes() +
                          (quarter * kWarpSize + lane) * 16;
    float largest[2] = {-INFINITY, -INFINITY};
    bool is_open = true;
    bool repeats = batch > 0 && tiles.query_tiles > 1;
#pragma unroll 1
    for (int key = 0; key < tiles.keys;) {
      const Step terms(params, own, rows, tile * tiles.keys + key);
      if (repeats) {
        const Step others(params, first, rows, tile * tiles.keys + key);
        repeats = __all_sync(kAllLanes, terms == others);
        // The earlier keys must be stored after all.
        if (!repeats && key > 0) {
          key = 0;
          continue;
        }
      }
      if (!repeats) terms.Store(to + key * MaskTiles::kQueries * Step::kBytes);
      is_open &= terms.AreZeros();
      terms.TakeLargest(params, largest);
      key += kStepKeys;
    }
    anchored |= (largest[0] >= kAnchor ? 1 : 0) |
                (largest[1] >= kAnchor ? 1 << 8 : 0);
    const float top = Larger(largest[0], largest[1]);
    uint8_t kind = MaskTiles::kMixed;
    if (__all_sync(kAllLanes, is_open)) {
      kind = MaskTiles::kOpen;
    } else if (tiles.hides && __all_sync(kAllLanes, top <= kLow)) {
      kind = __all_sync(kAllLanes, top == -INFINITY) ? MaskTiles::kHidden
                                                     : kLowTile;
    }
    if (lane == 0)
      classes[tile * kWarpsPerTile] = kind | (repeats ? MaskTiles::kRepeats : 0);
  }
  if (!tiles.hides) return;
  anchored = __reduce_or_sync(kAllLanes, anchored << lane / 4);
  if (lane == 0) atomicOr(&anchored_rows, anchored);
  __syncthreads();

  // A query that is masked throughout weighs its masked keys.
  const bool all_anchored = anchored_rows == (1 << MaskTiles::kWarpQueries) - 1;
  for (int tile = threadIdx.x; tile < tiles.key_tiles; tile += blockDim.x) {
    uint8_t& kind = classes[tile * kWarpsPerTile];
    if ((kind & kLowTile) == kLowTile)
      kind ^= kLowTile ^ (all_anchored ? MaskTiles::kHidden : MaskTiles::kMixed);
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
    hidden |= MaskTiles::IsHidden(classes[i * tiles.key_tiles]);
  // The answer matters only for a tile that is hidden from some query.
  const bool matters = __syncthreads_or(hidden) != 0;
  for (int head = blockIdx.y; head < kv_heads; head += gridDim.y) {
    const auto largest = [&](const std::byte* first,
                             const AttentionParams::Tensor& tensor, int size) {
      return LargestBits(first + HeadOffset(tensor, batch, head) +
                             first_key * tensor.row_stride,
                         tensor.row_stride, rows, size);
    };
    int any = 0;
    if (matters) {
      const uint32_t keys = largest(key, params.key, params.head_size);
      const uint32_t values = largest(value, params.value, params.value_size);
      any = __syncthreads_or(
          __vcmpgeu2(keys, PackPair(kHugeKey, kHugeKey, params.type)) |
          __vcmpgeu2(values, PackPair(INFINITY, INFINITY, params.type)));
    }
    if (threadIdx.x == 0) {
      unusual[(int64_t{batch} * kv_heads + head) * tiles.key_tiles + tile] =
          any != 0;
    }
  }
}

}  // namespace

CutMaskKernel CutMaskKernelFor(bool wide, bool has_pairs) {
  if (wide) return has_pairs ? CutMask<true, true> : CutMask<true, false>;
  return has_pairs ? CutMask<false, true> : CutMask<false, false>;
}

FindUnusualTilesKernel GetFindUnusualTilesKernel() { return FindUnusualTiles; }

}  // namespace graphlease::kernels
