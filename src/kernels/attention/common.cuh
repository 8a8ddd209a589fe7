// What the attention kernels must agree on.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_COMMON_CUH_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_COMMON_CUH_

#include <cmath>
#include <cstdint>
#include <numbers>

#include "src/kernels/attention/attention_kernel.h"
#include "src/kernels/device/access.cuh"

namespace graphlease::kernels {

__device__ inline int64_t HeadOffset(const AttentionParams::Tensor& tensor,
                                     int batch, int head) {
  return tensor.start + batch * tensor.batch_stride + head * tensor.head_stride;
}

// A block's place in a grid of query blocks, heads and batch.
struct AttentionBlock {
  // Under a causal mask the last queries have the most work, so they go first.
  __device__ explicit AttentionBlock(const AttentionParams& params)
      : query_block(params.query_blocks - 1 - blockIdx.x % params.query_blocks),
        head(blockIdx.x / params.query_blocks % params.heads),
        kv_head(head / params.heads_per_kv_head),
        batch(blockIdx.x / params.query_blocks / params.heads) {}

  const int query_block;
  const int head;
  const int kv_head;
  const int batch;
};

// The query sees the keys before this one. It may be negative.
__device__ inline int KeyLimit(const AttentionParams& params, int query) {
  return params.causal ? min(query + 1 - params.queries, 0) + params.keys
                       : params.keys;
}

// exp(score - largest), and zero while all scores are -inf. The difference
// comes first, since scaling the lowest float by log2(e) would overflow.
__device__ inline float SoftmaxWeight(float score, float largest) {
  const float exponent = (score - (largest == -INFINITY ? 0 : largest)) *
                         std::numbers::log2e_v<float>;
  float weight;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(weight) : "f"(exponent));
  return weight;
}

__device__ inline float MaskedScore(float dot, float scale, float mask,
                                    float fill_threshold) {
  return mask >= fill_threshold ? -mask : fmaf(dot, scale, mask);
}

// These two leave a weight's NaN to the total alone. A row that is to give
// zeros then has finite sums, unless a value is not finite.
__device__ inline float WithoutNan(float weight) { return fmaxf(weight, 0); }
__device__ inline uint32_t PackWeights(float low, float high, DataType type) {
  // A weight is at most one, so only NaN has the top bit of its exponent set.
  return PackPair(low, high, type) & 0xbfffbfffU;
}

// With no weight at all, this turns the zero sum of values into NaN or zero.
__device__ inline float InverseOfTotal(const SoftmaxRules& rules, float total) {
  const bool zeroes = total == 0 ? rules.zeroes_empty_rows
                                 : total != total && rules.zeroes_nan_rows;
  return zeroes ? 0 : __fdividef(1, total);
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_COMMON_CUH_
