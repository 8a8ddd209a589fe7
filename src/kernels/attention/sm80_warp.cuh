// The part of tensor-core attention that one warp keeps in registers.
//
// As mma.cuh lays out, a lane works on two of the 16 queries, called its
// halves, and on two adjacent columns of each group of 8.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_SM80_WARP_CUH_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_SM80_WARP_CUH_

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "src/kernels/attention/attention_kernel.h"
#include "src/kernels/attention/common.cuh"
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {

template <MmaMode kMode, int kSize>
class AttentionWarp {
 public:
  static constexpr DataType kType = ElementTypeOf(kMode);
  static constexpr int kElementBytes = SizeOf(kType);
  static constexpr int kRowBytes = kSize * kElementBytes;
  // Of keys and values in shared memory.
  static constexpr int kPitch = kRowBytes + AttentionTiling::kRowPaddingBytes;
  static constexpr int kColumnGroups = kSize / 8;

  // Touches no memory. `query` and `mask` point at this head's.
  __device__ AttentionWarp(const AttentionParams& params, VisibleKeys visible,
                           int first_query, const std::byte* query,
                           const std::byte* mask)
      : params_(params), visible_(visible), first_query_(first_query) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = min(Query(half), params.queries - 1);
      query_rows_[half] =
          query + row * params.query.row_stride + 4 * (lane_ % 4);
      mask_rows_[half] = mask + row * params.mask.row_stride;
    }
  }

  // It may lie past the last query, whose work it then repeats.
  __device__ int Query(int half) const {
    return first_query_ + lane_ / 4 + 8 * half;
  }
  __device__ int FirstColumn() const { return 2 * (lane_ % 4); }

  __device__ void LoadQueries() {
#pragma unroll
    for (int step = 0; step < kQuerySteps; ++step) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int chunk = 32 * step + 16 * (i / 2);
        queries_[step][i] = chunk < params_.head_size * kElementBytes
                                ? At<uint32_t>(query_rows_[i % 2] + chunk)
                                : 0;
      }
    }
  }

  // Counts a score that has no value, before all keys.
  __device__ void StartWith(float sink) {
    largest_[0] = largest_[1] = sink;
    totals_[0] = totals_[1] = lane_ % 4 == 0 && sink != -INFINITY ? 1 : 0;
  }

  // For the next Attend(). Loading early hides the latency.
  __device__ void LoadMask(int first_key) {
    if (!params_.has_mask) return;
    if (params_.mask_type == DataType::kFloat32) {
      LoadMaskAs<uint32_t>(first_key);
    } else {
      LoadMaskAs<uint16_t>(first_key);
    }
  }

  // Takes in kStepKeys keys and their values from shared memory.
  __device__ void Attend(const std::byte* keys, const std::byte* values,
                         int first_key) {
    Scores scores = {};
    MultiplyByKeys(keys, scores);
    ScaleAndMask(first_key, scores);
    TurnIntoWeights(scores);
    AddValues(values, scores);
  }

  // The largest score of each half, then the total weight of each.
  __device__ Quad Statistics() const {
    return {largest_[0], largest_[1], CombineLanes(totals_[0], 4, SumOf()),
            CombineLanes(totals_[1], 4, SumOf())};
  }

  // Two columns of the first half, then of the second, not yet normalized.
  __device__ Quad Sums(int group) const {
    return {sums_[group][0], sums_[group][1], sums_[group][2], sums_[group][3]};
  }

 private:
  static constexpr int kQuerySteps = kRowBytes / 32;
  static constexpr int kKeyGroups = AttentionTiling::kStepKeys / 8;
  using Scores = float[kKeyGroups][4];

  // Of scores[group][i], within a step.
  __device__ int KeyOf(int group, int i) const {
    return 8 * group + FirstColumn() + i % 2;
  }

  template <typename Bits>
  __device__ void LoadMaskAs(int first_key) {
    // In 32 bits, each address takes one instruction.
    const int stride = static_cast<int>(params_.mask.column_stride);
    ForEachScore([&](int group, int i) {
      const int key = first_key + KeyOf(group, i);
      const std::byte* address = mask_rows_[i / 2] + int64_t{key} * stride;
      mask_bits_[group][i] = key < params_.keys ? At<Bits>(address) : 0;
    });
  }

  __device__ void MultiplyByKeys(const std::byte* keys, Scores& scores) const {
    const std::byte* row = keys + lane_ % 8 * kPitch + lane_ / 8 * 16;
#pragma unroll
    for (int step = 0; step < kQuerySteps; step += 2) {
#pragma unroll
      for (int group = 0; group < kKeyGroups; ++group) {
        uint32_t words[4];
        LoadMatrices(row + 8 * group * kPitch + 32 * step, words);
        Multiply<kMode>(queries_[step], words[0], words[1], scores[group]);
        Multiply<kMode>(queries_[step + 1], words[2], words[3], scores[group]);
      }
    }
  }

  template <typename Function>
  __device__ static void ForEachScore(Function function) {
#pragma unroll
    for (int group = 0; group < kKeyGroups; ++group) {
#pragma unroll
      for (int i = 0; i < 4; ++i) function(group, i);
    }
  }

  __device__ void ScaleAndMask(int first_key, Scores& scores) const {
    if (const float softcap = params_.extras.softcap; softcap > 0) {
      ForEachScore([&](int group, int i) {
        scores[group][i] = CappedDot(scores[group][i], params_.scale, softcap);
      });
    }
    const auto add_mask = [&](DataType type) {
      ForEachScore([&](int group, int i) {
        scores[group][i] =
            MaskedScore(scores[group][i], params_.scale,
                        FloatFromBits(mask_bits_[group][i], type),
                        params_.rules.fill_threshold);
      });
    };
    if (params_.has_mask && params_.mask_type == DataType::kFloat32) {
      add_mask(DataType::kFloat32);
    } else if (params_.has_mask) {
      add_mask(params_.mask_type);
    } else {
      ForEachScore(
          [&](int group, int i) { scores[group][i] *= params_.scale; });
    }
    if (first_key + AttentionTiling::kStepKeys > visible_.End(first_query_) ||
        first_key <
            visible_.Begin(first_query_ + AttentionTiling::kWarpQueries - 1)) {
      ForEachScore([&](int group, int i) {
        const int key = first_key + KeyOf(group, i);
        if (key >= visible_.End(Query(i / 2)) ||
            key < visible_.Begin(Query(i / 2)))
          scores[group][i] = -INFINITY;
      });
    }
  }

  // Also rescales what was summed under an earlier, smaller maximum.
  __device__ void TurnIntoWeights(Scores& scores) {
    float largest[2] = {largest_[0], largest_[1]};
    ForEachScore([&](int group, int i) {
      largest[i / 2] = fmaxf(largest[i / 2], scores[group][i]);
    });
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      largest[half] = CombineLanes(largest[half], 4, MaxOf());
      const float correction = SoftmaxWeight(largest_[half], largest[half]);
      largest_[half] = largest[half];
      totals_[half] *= correction;
#pragma unroll
      for (auto& sums : sums_) {
        sums[2 * half] *= WithoutNan(correction);
        sums[2 * half + 1] *= WithoutNan(correction);
      }
    }
    ForEachScore([&](int group, int i) {
      scores[group][i] = SoftmaxWeight(scores[group][i], largest_[i / 2]);
      totals_[i / 2] += scores[group][i];
    });
  }

  __device__ void AddValues(const std::byte* values, const Scores& weights) {
    if constexpr (kType == DataType::kFloat32) {
      // A lane has the weights of keys 2t and 2t + 1, where the instruction
      // expects t and t + 4. Reading the values in the same order spares a
      // shuffle.
      const std::byte* first = values + FirstColumn() * kPitch + lane_ / 4 * 4;
#pragma unroll
      for (int group = 0; group < kKeyGroups; ++group) {
        const auto w = [&](int i) {
          return __float_as_uint(WithoutNan(weights[group][i]));
        };
        const uint32_t a[4] = {w(0), w(2), w(1), w(3)};
#pragma unroll
        for (int columns = 0; columns < kColumnGroups; ++columns) {
          const std::byte* value = first + 8 * group * kPitch + 32 * columns;
          Multiply<kMode>(a, At<uint32_t>(value), At<uint32_t>(value + kPitch),
                          sums_[columns]);
        }
      }
    } else {
      uint32_t a[2][4];
#pragma unroll
      for (int group = 0; group < kKeyGroups; ++group) {
        const float* w = weights[group];
        a[group / 2][group % 2 * 2] = PackWeights(w[0], w[1], kType);
        a[group / 2][group % 2 * 2 + 1] = PackWeights(w[2], w[3], kType);
      }
#pragma unroll
      for (int columns = 0; columns < kColumnGroups; ++columns) {
        uint32_t words[4];
        LoadTransposedMatrices(values + lane_ * kPitch + 16 * columns, words);
        Multiply<kMode>(a[0], words[0], words[1], sums_[columns]);
        Multiply<kMode>(a[1], words[2], words[3], sums_[columns]);
      }
    }
  }

  const AttentionParams& params_;
  const VisibleKeys visible_;
  const int first_query_;
  const int lane_ = threadIdx.x % kWarpSize;
  const std::byte* query_rows_[2];
  const std::byte* mask_rows_[2];
  uint32_t queries_[kQuerySteps][4];
  uint32_t mask_bits_[kKeyGroups][4];
  float largest_[2] = {-INFINITY, -INFINITY};
  // Of this lane's columns only.
  float totals_[2] = {};
  float sums_[kColumnGroups][4] = {};
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_SM80_WARP_CUH_
