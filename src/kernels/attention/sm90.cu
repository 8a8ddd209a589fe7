// 16-bit attention for compute capability 9.0. A block is one warpgroup with 64
// queries of one head. Each tile of keys loads while the last tile's values are
// used, and each tile of values while its keys are.
//
// As mma.cuh lays out, a lane works on two queries, called its halves, and on
// two adjacent columns of each group of 8.

#include "src/kernels/attention/attention_kernel.h"
#include "src/kernels/attention/common.cuh"
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/device/warpgroup.cuh"

namespace graphlease::kernels {
namespace {

constexpr int kThreads = kAttentionWarps * kWarpSize;
constexpr int kQueries = WarpgroupAttentionTiling::kQueries;
constexpr int kKeys = WarpgroupAttentionTiling::kKeys;
// How much of the shared dimension one instruction multiplies.
constexpr int kStepDepth = 16;

// Element i belongs to half i / 2 % 2.
using Scores = float[kKeys / 2];

__device__ int FirstRow() {
  return threadIdx.x / kWarpSize * 16 + threadIdx.x % kWarpSize / 4;
}
__device__ int FirstColumn() { return 2 * (threadIdx.x % 4); }

// The first chunk of the output that this thread stores.
template <int kSize>
__device__ int StoredRow() {
  return threadIdx.x / kWarpSize * 16 + threadIdx.x % kWarpSize / (kSize / 8);
}
template <int kSize>
__device__ int StoredByte() {
  return threadIdx.x % (kSize / 8) * 16;
}

// kRows rows of kSize elements in shared memory, as an operand.
template <int kRows, int kSize>
struct Tile {
  static constexpr int kBytes = 2 * kRows * kSize;
  static constexpr int kRunBytes = kSize < 64 ? 2 * kSize : 128;
  static constexpr int kPanelBytes = kRows * kRunBytes;
  static constexpr int kChunks = kSize / 8;

  __device__ static int PanelOffset(int row, int byte) {
    return byte / kRunBytes * kPanelBytes + row * kRunBytes + byte % kRunBytes;
  }
  __device__ std::byte* Address(int row, int byte) const {
    return first + Swizzled(PanelOffset(row, byte), kRunBytes);
  }
  __device__ uint64_t Operand(int row, int column) const {
    return Advanced(
        DescribeOperand(SharedAddress(first), kRunBytes, kPanelBytes),
        PanelOffset(row, 2 * column));
  }

  // Of the first chunk that this thread copies.
  __device__ static int64_t OwnOffset(int64_t row_stride) {
    return threadIdx.x / kChunks * row_stride + threadIdx.x % kChunks * 16;
  }

  // `from` includes OwnOffset(). Whatever lies past `rows` or `size` becomes
  // zeros.
  __device__ void StartCopy(const std::byte* from, int64_t row_stride, int rows,
                            int size) const {
    constexpr int kRowsAtOnce = kThreads / kChunks;
    const int row = threadIdx.x / kChunks;
    const int byte = threadIdx.x % kChunks * 16;
    const int rows_left = byte < 2 * size ? rows - row : 0;
    std::byte* const to = Address(row, byte);
#pragma unroll
    for (int i = 0; i < kRows; i += kRowsAtOnce) {
      StartChunkCopy(to + i * kRunBytes, from, i < rows_left);
      from += kRowsAtOnce * row_stride;
    }
  }

  std::byte* const first;
};

// The mask of the block's queries and one tile of keys, in its own type.
struct MaskTile {
  // `from` points at the block's first query.
  template <typename Bits>
  __device__ void StartCopyAs(const std::byte* from, int queries,
                              int first_key) const {
    const int pitch = params.warpgroup.mask_pitch;
    const int rows = pitch == 0 ? 1 : min(queries, kQueries);
    const int keys = params.keys - first_key;
    const int64_t stride = params.mask.row_stride;
    if (params.warpgroup.mask_has_chunks) {
      constexpr int kChunks = kKeys * sizeof(Bits) / 16;
      const int byte = threadIdx.x % kChunks * 16;
      const int bytes = min(keys, kKeys) * sizeof(Bits);
      from += int64_t{first_key} * sizeof(Bits) + byte;
#pragma unroll 4
      for (int row = threadIdx.x / kChunks; row < rows;
           row += kThreads / kChunks) {
        StartPartialChunkCopy(first + row * pitch + byte, from + row * stride,
                              max(0, min(16, bytes - byte)));
      }
    } else if (static_cast<int>(threadIdx.x) < keys) {
      static_assert(kKeys == kThreads);
      constexpr int kRowsAtOnce = 32;
      from += (first_key + threadIdx.x) * params.mask.column_stride;
      std::byte* const to = first + threadIdx.x * sizeof(Bits);
      if (rows == 1) {
        At<Bits>(to) = At<Bits>(from);
        return;
      }
#pragma unroll 1
      for (int row = 0; row < rows; row += kRowsAtOnce) {
        Bits bits[kRowsAtOnce];
#pragma unroll
        for (int i = 0; i < kRowsAtOnce; ++i)
          bits[i] = At<Bits>(from + min(row + i, rows - 1) * stride);
#pragma unroll
        for (int i = 0; i < kRowsAtOnce; ++i)
          At<Bits>(to + (row + i) * pitch) = bits[i];
      }
    }
  }

  __device__ void StartCopy(const std::byte* from, int queries,
                            int first_key) const {
    if (!params.has_mask) return;
    if (params.mask_type == DataType::kFloat32) {
      StartCopyAs<uint32_t>(from, queries, first_key);
    } else {
      StartCopyAs<uint16_t>(from, queries, first_key);
    }
  }

  template <DataType kType, typename Bits, bool kFills = false>
  __device__ void ScaleAndAddAs(Scores& scores) const {
    const int pitch = params.warpgroup.mask_pitch;
    const std::byte* own =
        first + FirstRow() * pitch + FirstColumn() * sizeof(Bits);
#pragma unroll
    for (int i = 0; i < kKeys / 2; i += 2) {
      const auto pair = At<Packed<Bits, 2>>(own + i / 2 % 2 * 8 * pitch +
                                            i / 4 * 8 * sizeof(Bits));
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const float term = FloatFromBits(pair[j], kType);
        scores[i + j] = kFills ? MaskedScore(scores[i + j], params.scale, term,
                                             params.rules.fill_threshold)
                               : fmaf(scores[i + j], params.scale, term);
      }
    }
  }

  template <DataType kType, bool kFills>
  __device__ void ScaleAndAdd(Scores& scores) const {
    if (kFills) {
      ScaleAndAddAs<DataType::kFloat32, uint32_t, true>(scores);
    } else if (!params.has_mask) {
#pragma unroll
      for (float& score : scores) score *= params.scale;
    } else if (params.mask_type == DataType::kFloat32) {
      ScaleAndAddAs<DataType::kFloat32, uint32_t>(scores);
    } else {
      ScaleAndAddAs<kType, uint16_t>(scores);
    }
  }

  const AttentionParams& params;
  std::byte* const first;
};

__device__ void HideUnseenKeys(const AttentionParams& params, int first_query,
                               int first_key, Scores& scores) {
  if (first_key + kKeys <= KeyLimit(params, first_query)) return;
  int limits[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    limits[half] = KeyLimit(params, first_query + FirstRow() + 8 * half) -
                   first_key - FirstColumn();
  }
#pragma unroll
  for (int i = 0; i < kKeys / 2; ++i) {
    if (i / 4 * 8 + i % 2 >= limits[i / 2 % 2]) scores[i] = -INFINITY;
  }
}

template <DataType kType, int kSize>
class RunningSoftmax {
 public:
  __device__ void RaiseMaximum(const Scores& scores) {
    // Several short chains finish sooner than one long one.
    float largest[8];
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i)
      largest[i % 8] = i < 8 ? scores[i] : fmaxf(largest[i % 8], scores[i]);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float* own = largest + 2 * half;
      largest_[half] = fmaxf(
          largest_[half],
          CombineLanes(fmaxf(fmaxf(own[0], own[1]), fmaxf(own[4], own[5])), 4,
                       MaxOf()));
    }
  }

  // Also rescales what was summed under an earlier, smaller maximum.
  __device__ void TakeMaximum(const Scores& scores) {
    const float earlier[] = {largest_[0], largest_[1]};
    RaiseMaximum(scores);
    const float corrections[] = {SoftmaxWeight(earlier[0], largest_[0]),
                                 SoftmaxWeight(earlier[1], largest_[1])};
#pragma unroll
    for (int i = 0; i < 4; ++i) totals_[i] *= corrections[i / 2];
#pragma unroll
    for (int i = 0; i < kSize / 2; ++i)
      sums_[i] *= WithoutNan(corrections[i / 2 % 2]);
  }

  __device__ void AddValues(const Scores& scores,
                            const Tile<kKeys, kSize>& values) {
    uint32_t weights[kKeys / kStepDepth][4];
#pragma unroll
    for (int i = 0; i < kKeys / 2; i += 2) {
      const float first = SoftmaxWeight(scores[i], largest_[i / 2 % 2]);
      const float second = SoftmaxWeight(scores[i + 1], largest_[i / 2 % 2]);
      totals_[i % 4] += first;
      totals_[i % 4 + 1] += second;
      weights[i / 8][i / 2 % 4] = PackWeights(first, second, kType);
      asm volatile("" : "+r"(weights[i / 8][i / 2 % 4]));
    }
    Pin(sums_);
    OpenProductGroup();
#pragma unroll
    for (int key = 0; key < kKeys; key += kStepDepth) {
      StartProduct<kType>(weights[key / kStepDepth], values.Operand(key, 0),
                          sums_);
    }
    CloseProductGroup();
    FinishProductGroups<0>();
    Pin(sums_);
  }

  // Each warp passes its rows through `tile`, to store them in whole chunks.
  // `output` points at this thread's first.
  __device__ void Store(const AttentionParams& params,
                        const Tile<kQueries, kSize>& tile, std::byte* output,
                        int queries) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float inverse = InverseOfTotal(
          params.rules,
          CombineLanes(totals_[2 * half] + totals_[2 * half + 1], 4, SumOf()));
#pragma unroll
      for (int group = 0; group < kSize / 8; ++group) {
        const float* pair = sums_ + 4 * group + 2 * half;
        At<uint32_t>(tile.Address(FirstRow() + 8 * half,
                                  16 * group + 2 * FirstColumn())) =
            PackPair(pair[0] * inverse, pair[1] * inverse, kType);
      }
    }
    __syncwarp();
    constexpr int kRowsAtOnce = kWarpSize / (kSize / 8);
    const int row = StoredRow<kSize>();
    const int byte = StoredByte<kSize>();
    uint4 chunks[16 / kRowsAtOnce];
#pragma unroll
    for (int i = 0; i < 16; i += kRowsAtOnce)
      chunks[i / kRowsAtOnce] = At<uint4>(tile.Address(row + i, byte));
#pragma unroll
    for (int i = 0; i < 16; i += kRowsAtOnce) {
      StoreChunkIf(row + i < queries && byte < 2 * params.value_size,
                   output + i * params.output.row_stride,
                   chunks[i / kRowsAtOnce]);
    }
  }

 private:
  float largest_[2] = {-INFINITY, -INFINITY};
  // Of this lane's columns only: two for each half.
  float totals_[4] = {};
  float sums_[kSize / 2] = {};
};

__device__ void AwaitTiles() {
  PublishOperands();
  __syncthreads();
}

template <DataType kType, int kSize>
__device__ void StartScores(const Tile<kQueries, kSize>& queries,
                            const Tile<kKeys, kSize>& keys, Scores& scores) {
  OpenProductGroup();
#pragma unroll
  for (int column = 0; column < kSize; column += kStepDepth) {
    StartProduct<kType, true>(queries.Operand(0, column),
                              keys.Operand(0, column), column > 0, scores);
  }
  CloseProductGroup();
}

// Where this thread's first chunk of each of the block's tensors is.
template <int kSize>
struct OwnChunks {
  __device__ OwnChunks(const AttentionParams& params,
                       const AttentionBlock& block,
                       const std::byte* all_queries, const std::byte* all_keys,
                       const std::byte* all_values, std::byte* all_outputs) {
    const int first_query = block.query_block * kQueries;
    const auto in = [&](const AttentionParams::Tensor& tensor, int head) {
      return HeadOffset(tensor, block.batch, head) +
             Tile<kKeys, kSize>::OwnOffset(tensor.row_stride);
    };
    query = Settled(all_queries + in(params.query, block.head) +
                    first_query * params.query.row_stride);
    key = Settled(all_keys + in(params.key, block.kv_head));
    value = Settled(all_values + in(params.value, block.kv_head));
    output = Settled(
        all_outputs + HeadOffset(params.output, block.batch, block.head) +
        (first_query + StoredRow<kSize>()) * params.output.row_stride +
        StoredByte<kSize>());
  }

  const std::byte* query;
  const std::byte* key;
  const std::byte* value;
  std::byte* output;
};

template <DataType kType, int kSize, bool kFills>
__global__ void __launch_bounds__(kThreads, kSize <= 64 ? 3 : 2)
    AttendOnWarpgroup(const std::byte* query, const std::byte* key,
                      const std::byte* value, const std::byte* mask,
                      const std::byte* /*lengths*/, const std::byte* /*sinks*/,
                      std::byte* output,
                      const __grid_constant__ AttentionParams params) {
  extern __shared__ __align__(1024) std::byte panels[];
  const Tile<kQueries, kSize> queries = {panels};
  const Tile<kKeys, kSize> keys = {queries.first + queries.kBytes};
  const Tile<kKeys, kSize> values = {keys.first + keys.kBytes};
  const MaskTile mask_tile = {params, values.first + values.kBytes};

  const AttentionBlock block(params);
  const int first_query = block.query_block * kQueries;
  const int queries_left = params.queries - first_query;
  const int key_limit = KeyLimit(params, first_query + kQueries - 1);
  const OwnChunks<kSize> own(params, block, query, key, value, output);
  mask = Settled(
      mask +
      HeadOffset(params.mask, MaskBatch(params, block.batch), block.head) +
      first_query * params.mask.row_stride);
  const auto start_keys = [&](int first) {
    keys.StartCopy(own.key + first * params.key.row_stride,
                   params.key.row_stride, params.keys - first,
                   params.head_size);
  };
  const auto start_values = [&](int first) {
    values.StartCopy(own.value + first * params.value.row_stride,
                     params.value.row_stride, params.keys - first,
                     params.value_size);
  };

  AwaitPredecessorFirst();
  queries.StartCopy(own.query, params.query.row_stride, queries_left,
                    params.head_size);
  start_keys(0);
  mask_tile.StartCopy(mask, queries_left, 0);
  CloseCopyGroup();
  start_values(0);
  CloseCopyGroup();
  FinishCopyGroups<1>();
  RunningSoftmax<kType, kSize> softmax;
  // Even a block that sees no key takes one tile, all of it hidden.
  int first_key = 0;
#pragma unroll 1
  do {
    if (first_key > 0) FinishChunkCopies();
    AwaitTiles();
    Scores scores;
    StartScores<kType>(queries, keys, scores);
    if (first_key > 0) start_values(first_key);
    FinishProductGroups<0>();
    Pin(scores);
    mask_tile.ScaleAndAdd<kType, kFills>(scores);
    HideUnseenKeys(params, first_query, first_key, scores);
    softmax.TakeMaximum(scores);

    FinishChunkCopies();
    AwaitTiles();
    first_key += kKeys;
    if (first_key < key_limit) {
      start_keys(first_key);
      mask_tile.StartCopy(mask, queries_left, first_key);
    }
    softmax.AddValues(scores, values);
  } while (first_key < key_limit);
  softmax.Store(params, queries, own.output, queries_left);
}

// Without the loop and the forms of masks, the code is short and straight. Much
// of so brief a kernel's time goes on fetching it.
template <DataType kType, int kSize>
__global__ void __launch_bounds__(kThreads, 4)
    AttendToOneTile(const std::byte* query, const std::byte* key,
                    const std::byte* value, const std::byte* mask,
                    const std::byte* /*lengths*/, const std::byte* /*sinks*/,
                    std::byte* output,
                    const __grid_constant__ AttentionParams params) {
  static_assert(kKeys == kThreads);
  extern __shared__ __align__(1024) std::byte panels[];
  const Tile<kQueries, kSize> queries = {panels};
  const Tile<kKeys, kSize> keys = {queries.first + queries.kBytes};
  const Tile<kKeys, kSize> values = {keys.first + keys.kBytes};
  std::byte* const terms = values.first + values.kBytes;

  const AttentionBlock block(params);
  const int first_query = block.query_block * kQueries;
  const int queries_left = params.queries - first_query;
  const OwnChunks<kSize> own(params, block, query, key, value, output);
  const FloatPlace term(
      Settled(
          mask +
          HeadOffset(params.mask, MaskBatch(params, block.batch), block.head) +
          threadIdx.x * params.mask.column_stride),
      params.mask_type,
      params.has_mask && static_cast<int>(threadIdx.x) < params.keys);

  AwaitPredecessorFirst();
  const uint32_t term_bits = term.LoadBits();
  queries.StartCopy(own.query, params.query.row_stride, queries_left,
                    params.head_size);
  keys.StartCopy(own.key, params.key.row_stride, params.keys, params.head_size);
  CloseCopyGroup();
  values.StartCopy(own.value, params.value.row_stride, params.keys,
                   params.value_size);
  CloseCopyGroup();
  At<float>(terms + threadIdx.x * sizeof(float)) = term.FromBits(term_bits);
  FinishCopyGroups<1>();
  AwaitTiles();
  Scores scores;
  StartScores<kType>(queries, keys, scores);
  FinishProductGroups<0>();
  Pin(scores);
#pragma unroll
  for (int i = 0; i < kKeys / 2; i += 4) {
    const auto pair =
        At<Packed<float, 2>>(terms + (2 * i + FirstColumn()) * sizeof(float));
#pragma unroll
    for (int j = 0; j < 4; ++j)
      scores[i + j] = fmaf(scores[i + j], params.scale, pair[j % 2]);
  }
  HideUnseenKeys(params, first_query, 0, scores);
  RunningSoftmax<kType, kSize> softmax;
  softmax.RaiseMaximum(scores);
  FinishChunkCopies();
  AwaitTiles();
  softmax.AddValues(scores, values);
  softmax.Store(params, queries, own.output, queries_left);
}

template <DataType kType, bool kFills>
AttentionKernel KernelOfSize(int padded_size) {
  if (padded_size == 32) return AttendOnWarpgroup<kType, 32, kFills>;
  if (padded_size == 64) return AttendOnWarpgroup<kType, 64, kFills>;
  return AttendOnWarpgroup<kType, 128, kFills>;
}

template <DataType kType>
AttentionKernel KernelOfSize(int padded_size, bool fills) {
  return fills ? KernelOfSize<kType, true>(padded_size)
               : KernelOfSize<kType, false>(padded_size);
}

}  // namespace

AttentionKernel WarpgroupAttentionKernel(DataType type, int padded_size,
                                         bool fills) {
  return type == DataType::kFloat16
             ? KernelOfSize<DataType::kFloat16>(padded_size, fills)
             : KernelOfSize<DataType::kBFloat16>(padded_size, fills);
}

AttentionKernel OneTileAttentionKernel(DataType type, int padded_size) {
  constexpr DataType kHalf = DataType::kFloat16;
  constexpr DataType kBrain = DataType::kBFloat16;
  if (padded_size == 32)
    return type == kHalf ? AttendToOneTile<kHalf, 32>
                         : AttendToOneTile<kBrain, 32>;
  return type == kHalf ? AttendToOneTile<kHalf, 64>
                       : AttendToOneTile<kBrain, 64>;
}

}  // namespace graphlease::kernels
