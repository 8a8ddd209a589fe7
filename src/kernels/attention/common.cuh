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

__device__ inline int MaskBatch(const AttentionParams& params, uint32_t batch) {
  return static_cast<int>(params.mask_period.TakeRemainder(batch));
}

// A block's place in a grid of query blocks, heads and batch.
struct AttentionBlock {
  // Under a causal mask the last queries have the most work, so they go first.
  // So does the batch's end, which was written last and is in the L2 cache.
  __device__ explicit AttentionBlock(const AttentionParams& params)
      : query_block(params.query_blocks - 1 - blockIdx.x % params.query_blocks),
        head(blockIdx.x / params.query_blocks % params.heads),
        kv_head(head / params.heads_per_kv_head),
        batch(params.batch - 1 -
              blockIdx.x / params.query_blocks / params.heads) {}

  const int query_block;
  const int head;
  const int kv_head;
  const int batch;
};

// Without extras, the query sees the keys before this one. It may be negative.
__device__ inline int KeyLimit(const AttentionParams& params, int query) {
  return params.causal ? min(query + 1 - params.queries, 0) + params.keys
                       : params.keys;
}

// Of the `keys` that a cache has room for.
__device__ inline int KeysPresent(const ExtrasParams& extras,
                                  const std::byte* lengths, int batch,
                                  int keys) {
  if (!extras.has_lengths) return keys;
  const int length = __ldcg(&At<int32_t>(lengths + extras.lengths_start +
                                         batch * extras.lengths_stride));
  return min(max(length, 0), keys);
}

__device__ inline float LoadSink(const ExtrasParams& extras,
                                 const std::byte* sinks, int head) {
  return LoadFloat(sinks + extras.sinks_start + head * extras.sinks_stride,
                   extras.sink_type);
}

// Which keys each query sees, with the extras. It reads the lengths.
class VisibleKeys {
 public:
  __device__ VisibleKeys(const AttentionParams& params,
                         const std::byte* lengths, int batch)
      : VisibleKeys(params,
                    KeysPresent(params.extras, lengths, batch, params.keys)) {}
  __device__ VisibleKeys(const AttentionParams& params, int keys_present)
      : count_(keys_present),
        window_(params.extras.window),
        first_end_(count_ - params.queries + 1) {
    if (params.extras.has_lengths) first_end_ = max(first_end_, 1);
    if (!params.causal) first_end_ = count_;
  }

  __device__ int count() const { return count_; }
  __device__ int Begin(int query) const {
    return window_ > 0 ? max(first_end_ + query - window_, 0) : 0;
  }
  // It may be negative.
  __device__ int End(int query) const {
    return min(first_end_ + query, count_);
  }

 private:
  int count_;
  int window_;
  int first_end_;
};

// The dot product that gives the capped score when it is scaled.
__device__ inline float CappedDot(float dot, float scale, float softcap) {
  return softcap / scale * tanhf(dot * (scale / softcap));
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
