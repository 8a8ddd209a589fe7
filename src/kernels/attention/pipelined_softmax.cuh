// The arithmetic of a consumer in pipelined attention.
//
// As mma.cuh lays out, a lane works on two queries, called its halves, and on
// two adjacent columns of each group of 8. Element i belongs to half i / 2 % 2.

#ifndef GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_SOFTMAX_CUH_
#define GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_SOFTMAX_CUH_

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include "src/kernels/attention/common.cuh"
#include "src/kernels/attention/pipelined_kernel.h"
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {

inline constexpr float kLog2E = std::numbers::log2e_v<float>;

__device__ inline float PowerOfTwo(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

// The dots become capped scores. The error of this tanh is absolute, as is the
// effect of a score.
template <int kCount>
__device__ void CapScores(float scale, float softcap, float (&dots)[kCount]) {
  const float factor = 2 * kLog2E * __fdividef(scale, softcap);
#pragma unroll
  for (float& dot : dots)
    dot = softcap - __fdividef(2 * softcap, PowerOfTwo(dot * factor) + 1);
}

// `terms` points at this thread's first chunk in a tile of MaskTiles.
template <DataType kType, int kCount>
__device__ void AddMask(const std::byte* terms, float scale,
                        float fill_threshold, float (&scores)[kCount]) {
  constexpr int kInChunk = 16 / SizeOf(kType);
  // As many as fit the registers that the weights will take.
  constexpr int kChunksAtOnce = kCount / 8;
#pragma unroll
  for (int first = 0; first < kCount / kInChunk; first += kChunksAtOnce) {
    uint32_t words[4 * kChunksAtOnce];
#pragma unroll
    for (int i = 0; i < kChunksAtOnce; ++i) {
      asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(words[4 * i]), "=r"(words[4 * i + 1]),
                     "=r"(words[4 * i + 2]), "=r"(words[4 * i + 3])
                   : "l"(terms + (first + i) * Pipeline::kGroupThreads * 16)
                   : "memory");
    }
    float* const own = scores + first * kInChunk;
    if constexpr (kType != DataType::kFloat32) {
#pragma unroll
      for (int i = 0; i < kChunksAtOnce * kInChunk; ++i) {
        own[i] = fmaf(own[i], scale,
                      FloatFromBits(words[i / 2] >> i % 2 * 16, kType));
      }
    } else if (isnan(fill_threshold)) {
#pragma unroll
      for (int i = 0; i < kChunksAtOnce * kInChunk; ++i)
        own[i] = fmaf(own[i], scale, __uint_as_float(words[i]));
    } else {
#pragma unroll
      for (int i = 0; i < kChunksAtOnce * kInChunk; ++i) {
        own[i] = MaskedScore(own[i], scale, __uint_as_float(words[i]),
                             fill_threshold);
      }
    }
  }
}

// Weights are relative to a reference: the largest score when one was last
// looked for. That search is left out for as long as the weights stay small.
template <DataType kType, int kSize, int kKeys>
class LazySoftmax {
 public:
  using Scores = float[kKeys / 2];
  using Weights = uint32_t[kKeys / 16][4];

  // Counts a score that has no value, before all keys.
  __device__ void StartWith(float sink) {
    references_[0] = references_[1] = sink;
    totals_[0] = totals_[1] = threadIdx.x % 4 == 0 && sink != -INFINITY ? 1 : 0;
  }

  // The scores are `scale` times `dots`, which this may overwrite. `searches`
  // says that they are likely to exceed the reference.
  __device__ void Weigh(Scores& dots, float scale, bool searches,
                        Weights& weights) {
    // Below the largest fp16.
    constexpr float kMaxTotal = 8192;
    searches = searches || !is_moderate_;
    float totals[2];
#pragma unroll 1
    while (true) {
      if (searches) RaiseReferences(dots, scale);
      float offsets[2] = {-kLog2E * references_[0], -kLog2E * references_[1]};
      if (!is_moderate_) {
        SubtractReferences(dots, scale);
        scale = 1;
        offsets[0] = offsets[1] = 0;
      }
      Exponentiate(dots, scale * kLog2E, offsets, weights, totals);
      if (__all_sync(kAllLanes, totals[0] + totals[1] <= kMaxTotal)) break;
      if (searches) {
        DropNan(weights);
        break;
      }
      searches = true;
    }
    totals_[0] += totals[0];
    totals_[1] += totals[1];
  }

  __device__ float (&sums())[kSize / 2] { return sums_; }
  // As Pin(), whose loop would send this whole object to local memory.
  __device__ void PinSums() {
#pragma unroll
    for (int i = 0; i < kSize / 2; ++i)
      asm volatile("" : "+f"(sums_[i])::"memory");
  }

  __device__ float Inverse(const SoftmaxRules& rules, int half) const {
    return InverseOfTotal(rules, CombineLanes(totals_[half], 4, SumOf()));
  }

 private:
  // Also rescales what was summed under the earlier references.
  __device__ void RaiseReferences(const Scores& dots, float scale) {
    // Up to here, the rounding of a reference times log2(e) does not matter.
    constexpr float kMaxModerate = 2048;
    // Several short chains finish sooner than one long one.
    float largest[4];
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i)
      largest[i % 4] = i < 4 ? dots[i] : fmaxf(largest[i % 4], dots[i]);
    float corrections[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float dot = CombineLanes(
          fmaxf(largest[2 * half], largest[2 * half + 1]), 4, MaxOf());
      const float latest = fmaxf(references_[half], dot * scale);
      corrections[half] = SoftmaxWeight(references_[half], latest);
      references_[half] = latest;
      totals_[half] *= corrections[half];
    }
    is_moderate_ = __all_sync(
        kAllLanes,
        fmaxf(fabsf(references_[0]), fabsf(references_[1])) <= kMaxModerate);
#pragma unroll
    for (int i = 0; i < kSize / 2; ++i)
      sums_[i] *= WithoutNan(corrections[i / 2 % 2]);
  }

  __device__ void SubtractReferences(Scores& dots, float scale) const {
    if (scale != 1) {
#pragma unroll
      for (float& dot : dots) dot = __fmul_rn(dot, scale);
    }
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      const float reference = references_[i / 2 % 2];
      dots[i] -= reference == -INFINITY ? 0 : reference;
    }
  }

  __device__ static void Exponentiate(const Scores& dots, float factor,
                                      const float (&offsets)[2],
                                      Weights& weights, float (&totals)[2]) {
#pragma unroll
    for (int i = 0; i < kKeys / 2; i += 2) {
      const int half = i / 2 % 2;
      const float first = PowerOfTwo(fmaf(dots[i], factor, offsets[half]));
      const float second = PowerOfTwo(fmaf(dots[i + 1], factor, offsets[half]));
      totals[half] = i < 4 ? first + second : totals[half] + (first + second);
      weights[i / 8][i / 2 % 4] = PackPair(first, second, kType);
    }
  }

  // As PackWeights() does, after a search.
  __device__ static void DropNan(Weights& weights) {
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) weights[i / 4][i % 4] &= 0xbfffbfffU;
  }

  float references_[2] = {-INFINITY, -INFINITY};
  // For all of the warp's references.
  bool is_moderate_ = false;
  // Of this lane's columns only.
  float totals_[2] = {};
  float sums_[kSize / 2] = {};
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ATTENTION_PIPELINED_SOFTMAX_CUH_
