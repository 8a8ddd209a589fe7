// As mma.cuh lays out, a lane works on two of its warp's 16 queries, called its
// halves, and on two adjacent columns of each group of 8.

#include "src/kernels/attention/common.cuh"
#include "src/kernels/attention/short_kernel.h"
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

using Params = ShortAttentionParams;
constexpr int kRows = Params::kRows;
constexpr int kThreads = kAttentionWarps * kWarpSize;
constexpr int kKeyGroups = kRows / 8;
using Scores = float[kKeyGroups][4];

__device__ int Lane() { return threadIdx.x % kWarpSize; }
__device__ int WarpRow() { return threadIdx.x / kWarpSize * 16; }

template <typename Function>
__device__ void ForEachScore(Function function) {
#pragma unroll
  for (int i = 0; i < 4 * kKeyGroups; ++i) function(i / 4, i % 4);
}

// Whatever lies past `rows` or `size` becomes zeros.
template <int kSize>
__device__ void StartRows(std::byte* to, const std::byte* from, int64_t stride,
                          int rows, int size) {
  constexpr int kRowsAtOnce = kThreads / (kSize / 8);
  const int row = threadIdx.x / (kSize / 8);
  const int byte = threadIdx.x % (kSize / 8) * 16;
#pragma unroll
  for (int i = 0; i < kRows; i += kRowsAtOnce) {
    StartChunkCopy(to + (row + i) * Params::Pitch(kSize) + byte,
                   from + (row + i) * stride + byte,
                   row + i < rows && byte < 2 * size);
  }
}

// A key that a query does not see gets an infinite fill. A term of infinity
// that is to be added becomes NaN instead, which has the same result.
__device__ void LoadTerms(const AttentionParams& params, const std::byte* mask,
                          int first_query, Scores& terms) {
  const auto query = [&](int i) {
    return min(first_query + WarpRow() + Lane() / 4 + i / 2 * 8,
               params.queries - 1);
  };
  const auto key = [](int group, int i) {
    return 8 * group + Lane() % 4 * 2 + i % 2;
  };
  const auto load = [&](DataType type) {
    ForEachScore([&](int group, int i) {
      terms[group][i] = LoadFloat(
          mask + query(i) * params.mask.row_stride +
              min(key(group, i), params.keys - 1) * params.mask.column_stride,
          type);
    });
  };
  if (!params.has_mask) {
    ForEachScore([&](int group, int i) { terms[group][i] = 0; });
  } else if (params.mask_type == DataType::kFloat32) {
    load(DataType::kFloat32);
  } else if (params.mask_type == DataType::kFloat16) {
    load(DataType::kFloat16);
  } else {
    load(DataType::kBFloat16);
  }
  ForEachScore([&](int group, int i) {
    float& term = terms[group][i];
    if (term == INFINITY && isnan(params.rules.fill_threshold)) term = NAN;
    if (key(group, i) >= KeyLimit(params, query(i))) term = INFINITY;
  });
}

// Leaves the warp's results in place of its queries.
template <MmaMode kMode, int kSize>
__device__ void Attend(const AttentionParams& params, const Scores& terms,
                       std::byte* stage) {
  constexpr DataType kType = ElementTypeOf(kMode);
  constexpr int kPitch = Params::Pitch(kSize);
  std::byte* const queries = stage + WarpRow() * kPitch;
  const std::byte* const keys = stage + kRows * kPitch;
  const std::byte* const values = keys + kRows * kPitch;
  Scores scores = {};
#pragma unroll
  for (int byte = 0; byte < 2 * kSize; byte += 64) {
    uint32_t a[2][4];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      LoadMatrices(
          queries + Lane() % 16 * kPitch + Lane() / 16 * 16 + byte + 32 * i,
          a[i]);
    }
#pragma unroll
    for (int group = 0; group < kKeyGroups; ++group) {
      uint32_t b[4];
      LoadMatrices(
          keys + (8 * group + Lane() % 8) * kPitch + Lane() / 8 * 16 + byte, b);
      Multiply<kMode>(a[0], b[0], b[1], scores[group]);
      Multiply<kMode>(a[1], b[2], b[3], scores[group]);
    }
  }

  const float threshold = fminf(params.rules.fill_threshold, INFINITY);
  float largest[2] = {-INFINITY, -INFINITY};
  ForEachScore([&](int group, int i) {
    float& score = scores[group][i];
    score = MaskedScore(score, params.scale, terms[group][i], threshold);
    largest[i / 2] = fmaxf(largest[i / 2], score);
  });
  largest[0] = CombineLanes(largest[0], 4, MaxOf());
  largest[1] = CombineLanes(largest[1], 4, MaxOf());
  float totals[2] = {};
  uint32_t weights[kKeyGroups / 2][4];
  ForEachScore([&](int group, int i) {
    float* const own = scores[group];
    own[i] = SoftmaxWeight(own[i], largest[i / 2]);
    totals[i / 2] += own[i];
    if (i % 2 == 1) {
      weights[group / 2][group % 2 * 2 + i / 2] =
          PackWeights(own[i - 1], own[i], kType);
    }
  });
  const float inverses[] = {
      InverseOfTotal(params.rules, CombineLanes(totals[0], 4, SumOf())),
      InverseOfTotal(params.rules, CombineLanes(totals[1], 4, SumOf()))};

#pragma unroll
  for (int byte = 0; byte < 2 * kSize; byte += 16) {
    float sums[4] = {};
#pragma unroll
    for (int key = 0; key < kRows; key += kWarpSize) {
      uint32_t b[4];
      LoadTransposedMatrices(values + (key + Lane()) * kPitch + byte, b);
      Multiply<kMode>(weights[key / 16], b[0], b[1], sums);
      Multiply<kMode>(weights[key / 16 + 1], b[2], b[3], sums);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      At<uint32_t>(queries + (Lane() / 4 + 8 * half) * kPitch + byte +
                   Lane() % 4 * 4) =
          PackPair(sums[2 * half] * inverses[half],
                   sums[2 * half + 1] * inverses[half], kType);
    }
  }
  __syncwarp();
}

template <MmaMode kMode, int kSize>
__global__ void __launch_bounds__(kThreads, Params::kBlocksPerMultiprocessor)
    AttendToShortSequences(const std::byte* query, const std::byte* key,
                           const std::byte* value, const std::byte* mask,
                           std::byte* output,
                           const __grid_constant__ Params all) {
  constexpr int kStages = Params::Stages(kSize);
  constexpr int kTileBytes = kRows * Params::Pitch(kSize);
  extern __shared__ __align__(16) std::byte stages[];
  const AttentionParams& params = all.attention;
  const int first_query = blockIdx.x % params.query_blocks * kRows;
  const int head = blockIdx.x / params.query_blocks % all.distinct_heads;
  const int batch = blockIdx.x / params.query_blocks / all.distinct_heads;
  const int kv_head = head / params.heads_per_kv_head;
  const int queries = params.queries - first_query;
  query += HeadOffset(params.query, batch, head) +
           first_query * params.query.row_stride;
  key += HeadOffset(params.key, batch, kv_head);
  value += HeadOffset(params.value, batch, kv_head);
  output += HeadOffset(params.output, batch, head) +
            first_query * params.output.row_stride;
  const auto stage_of = [&](int round) {
    return stages + round % kStages * Params::StageBytes(kSize);
  };
  const auto start = [&](int round) {
    const int repeat = blockIdx.y + round * gridDim.y;
    if (repeat < all.repeats) {
      std::byte* const to = stage_of(round);
      StartRows<kSize>(to, query + repeat * all.steps[0],
                       params.query.row_stride, queries, params.head_size);
      StartRows<kSize>(to + kTileBytes, key + repeat * all.steps[1],
                       params.key.row_stride, params.keys, params.head_size);
      StartRows<kSize>(to + 2 * kTileBytes, value + repeat * all.steps[2],
                       params.value.row_stride, params.keys, params.value_size);
    }
    CloseCopyGroup();
  };

  AwaitPredecessorFirst();
#pragma unroll 1
  for (int round = 0; round < kStages - 1; ++round) start(round);
  Scores terms;
  LoadTerms(params, mask + HeadOffset(params.mask, batch, head), first_query,
            terms);
#pragma unroll 1
  for (int round = 0, repeat = blockIdx.y; repeat < all.repeats;
       ++round, repeat += gridDim.y) {
    FinishCopyGroups<kStages - 2>();
    __syncthreads();
    start(round + kStages - 1);
    if (WarpRow() >= queries) continue;
    Attend<kMode, kSize>(params, terms, stage_of(round));
    const int byte = Lane() % (kSize / 8) * 16;
#pragma unroll
    for (int i = 0; i < 16; i += kWarpSize / (kSize / 8)) {
      const int row = WarpRow() + Lane() / (kSize / 8) + i;
      StoreChunkIf(
          row < queries && byte < 2 * params.value_size,
          output + repeat * all.steps[3] + row * params.output.row_stride + byte,
          At<uint4>(stage_of(round) + row * Params::Pitch(kSize) + byte));
    }
  }
}

template <MmaMode kMode>
ShortAttentionKernel KernelOfSize(int padded_size) {
  return padded_size == 32 ? AttendToShortSequences<kMode, 32>
                           : AttendToShortSequences<kMode, 64>;
}

}  // namespace

ShortAttentionKernel ShortAttentionKernelFor(DataType type, int padded_size) {
  return type == DataType::kFloat16
             ? KernelOfSize<MmaMode::kFloat16>(padded_size)
             : KernelOfSize<MmaMode::kBFloat16>(padded_size);
}

}  // namespace graphlease::kernels
