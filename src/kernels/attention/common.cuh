// What the attention kernels must agree on.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_COMMON_CUH_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_COMMON_CUH_

#include <cmath>
#include <cstdint>
#include <numbers>

#include "src/kernels/attention/attention_kernel.h"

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

// With no weight at all, this turns the zero sum of values into NaN or zero.
__device__ inline float InverseOfTotal(const AttentionParams& params,
                                       float total) {
  return total == 0 && params.zero_masked_rows ? 0 : __fdividef(1, total);
}

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_COMMON_CUH_
