// Attention for any head size and layout. Each lane of a warp scores one key,
// and then sums a few columns of the values.

#include "src/kernels/attention/attention_kernel.h"
#include "src/kernels/attention/common.cuh"
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

constexpr int kColumnsPerLane = kGeneralAttentionColumns / kWarpSize;

__device__ float Dot(const AttentionParams& params, const std::byte* query,
                     const std::byte* key) {
  float dot = 0;
  for (int i = 0; i < params.head_size; ++i) {
    dot += LoadFloat(query + i * params.query.column_stride, params.type) *
           LoadFloat(key + i * params.key.column_stride, params.type);
  }
  return dot;
}

__global__ void AttendAnyLayout(
    const std::byte* query, const std::byte* key, const std::byte* value,
    const std::byte* mask, const std::byte* lengths, const std::byte* sinks,
    std::byte* output, const __grid_constant__ AttentionParams params) {
  const int lane = threadIdx.x % kWarpSize;
  int64_t batch = GlobalThreadIndex() / kWarpSize;
  const int row = TakeRemainder(batch, params.queries);
  const int head = TakeRemainder(batch, params.heads);
  AwaitPredecessor();
  if (batch >= params.batch) return;

  const int kv_head = head / params.heads_per_kv_head;
  query +=
      HeadOffset(params.query, batch, head) + row * params.query.row_stride;
  key += HeadOffset(params.key, batch, kv_head);
  value += HeadOffset(params.value, batch, kv_head);
  mask += HeadOffset(params.mask, MaskBatch(params, batch), head) + row * params.mask.row_stride;
  output +=
      HeadOffset(params.output, batch, head) + row * params.output.row_stride;

  const ExtrasParams& extras = params.extras;
  const VisibleKeys visible(params, lengths, batch);
  const int key_limit = visible.End(row);
  const int first_column = blockIdx.y * kGeneralAttentionColumns + lane;
  float largest = extras.has_sinks ? LoadSink(extras, sinks, head) : -INFINITY;
  float total = largest == -INFINITY ? 0 : 1;
  float sums[kColumnsPerLane] = {};
  for (int first_key = visible.Begin(row); first_key < key_limit;
       first_key += kWarpSize) {
    const int own_key = first_key + lane;
    float score = -INFINITY;
    if (own_key < key_limit) {
      float dot = Dot(params, query, key + own_key * params.key.row_stride);
      if (extras.softcap > 0)
        dot = CappedDot(dot, params.scale, extras.softcap);
      score = MaskedScore(
          dot, params.scale,
          params.has_mask
              ? LoadFloat(mask + own_key * params.mask.column_stride,
                          params.mask_type)
              : 0,
          params.rules.fill_threshold);
    }
    const float previous = largest;
    largest = fmaxf(largest, CombineLanes(score, kWarpSize, MaxOf()));
    const float correction = SoftmaxWeight(previous, largest);
    const float own_weight = SoftmaxWeight(score, largest);
    total = total * correction + CombineLanes(own_weight, kWarpSize, SumOf());
#pragma unroll
    for (float& sum : sums) sum *= WithoutNan(correction);

    for (int j = 0; j < min(kWarpSize, key_limit - first_key); ++j) {
      const float weight = WithoutNan(__shfl_sync(kAllLanes, own_weight, j));
      const std::byte* values =
          value + (first_key + j) * params.value.row_stride;
#pragma unroll
      for (int i = 0; i < kColumnsPerLane; ++i) {
        const int column = first_column + i * kWarpSize;
        if (column >= params.value_size) break;
        sums[i] +=
            weight * LoadFloat(values + column * params.value.column_stride,
                               params.type);
      }
    }
  }

  const float inverse = InverseOfTotal(params.rules, total);
#pragma unroll
  for (int i = 0; i < kColumnsPerLane; ++i) {
    const int column = first_column + i * kWarpSize;
    if (column >= params.value_size) break;
    CheckOverflow(sums[i] * inverse, params.overflow);
    StoreFloat(output + column * params.output.column_stride,
               params.output_type, sums[i] * inverse);
  }
}

}  // namespace

AttentionKernel GeneralAttentionKernel() { return AttendAnyLayout; }

}  // namespace graphlease::kernels
