// The norm before a product of a few rows. Every block works out all the rows
// for itself, which is quicker than waiting for another kernel to.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_NORM_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_NORM_CUH_

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/matmul/gemv_kernel.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// Of one float from each warp. Those of warps that there are not must be zero.
__device__ inline float AddWarpSums(SharedPlace sums, int bytes_later = 0) {
  float totals[RowProductParams::kMaxWarps / 4];
#pragma unroll
  for (int i = 0; i < RowProductParams::kMaxWarps / 4; ++i) {
    const Quad quad = sums.Load<Quad>(bytes_later + i * sizeof(Quad));
    totals[i] = quad[0] + quad[1] + (quad[2] + quad[3]);
  }
  return totals[0] + totals[1] + (totals[2] + totals[3]);
}

// For each row, the warps' sums of its elements and then of their squares.
struct alignas(Quad) RowSums {
  float of[kMaxProductRows][2][RowProductParams::kMaxWarps];
};

// A team of warps takes each row, and leaves it in shared memory as `kType`,
// with zeros up to a whole chunk. Unless it loops, a thread has one quad.
template <DataType kType, bool kAligned, bool kLoops>
class RowNormalizer {
 public:
  // Reads only constants. The block needs a barrier between this and Run().
  __device__ RowNormalizer(const RowProductParams& params, const std::byte* a,
                           const std::byte* scale, const std::byte* shift,
                           std::byte* shared, RowSums& sums)
      : RowNormalizer(params, a, shared, sums,
                      threadIdx.x / kWarpSize / params.warps_per_row) {
    if (!params.normalizes) return;
    for (int i = threadIdx.x; i < sizeof(sums) / sizeof(Quad); i += blockDim.x)
      reinterpret_cast<Quad*>(&sums)[i] = {};
    if constexpr (kLoops) {
      for (int i = threadIdx.x * 4; i < params.k; i += blockDim.x * 4) {
        ReadParameters(scale, shift, i, Staged(params.scale_start, i),
                       Staged(params.shift_start, i));
      }
    } else {
      ReadParameters(scale, shift, first_, scale_, shift_);
    }
  }

  // The whole block calls it.
  __device__ Quad Run() const {
    const Quad held = kLoops ? Quad{} : QuadFromBits(ReadBits(0), type_);
    float mean = 0;
    if (subtracts_mean_) mean = Mean(held, 0, [](float x) { return x; });
    const float variance =
        Mean(held, 1, [=](float x) { return (x - mean) * (x - mean); });
    const float factor = rsqrtf(variance + epsilon_);
    Quad last = {};
    ForEachQuad(held, [&](int later, Quad quad) {
      const int i = first_ + later;
      const Quad scale = kLoops ? Staged(params_.scale_start, i) : scale_;
      const Quad shift = kLoops ? Staged(params_.shift_start, i) : shift_;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        quad[j] = IsInRow(later + j)
                      ? (quad[j] - mean) * scale[j] * factor + shift[j]
                      : 0;
      }
      Store(quad, later);
      if constexpr (kLoops) Check(quad);
      last = quad;
      if (!kAligned && later + 4 >= left_) Store({}, later + 4);
    });
    __syncthreads();
    return last;
  }

  // Unless it loops, the thread does this with the result of Run(), once
  // nothing waits for it any more.
  __device__ void Check(const Quad& normalized) const {
    if constexpr (kType == DataType::kFloat16)
      CheckOverflow(normalized.values, overflow_);
  }

 private:
  static constexpr int kLoadsInFlight = kAligned ? 6 : 1;
  static constexpr int kKindBytes = RowProductParams::kMaxWarps * sizeof(float);

  __device__ RowNormalizer(const RowProductParams& params, const std::byte* a,
                           std::byte* shared, RowSums& sums, int row)
      : params_(params),
        shared_(shared),
        first_((threadIdx.x - row * params.warps_per_row * kWarpSize) * 4),
        left_(Early(row < params.m ? params.k - first_ : 0)),
        type_(Early(params.a.type)),
        source_(Early(a + params.a.start + row * params.a.row_stride +
                      first_ * FloatBytes(params.a.type))),
        result_(shared + params.rows_start + row * params.rows_pitch +
                first_ * SizeOf(kType)),
        row_sums_(sums.of[min(row, params.m - 1)]),
        own_sum_(&sums.of[min(row, params.m - 1)][0][first_ / (4 * kWarpSize)]),
        has_sum_(Early<uint32_t>(threadIdx.x % kWarpSize == 0 && left_ > 0)),
        subtracts_mean_(Early<uint32_t>(params.subtract_mean)),
        epsilon_(Early(params.epsilon)),
        inverse_k_(Early(params.inverse_k)),
        overflow_(Settled(blockIdx.x == 0 ? params.norm_overflow : nullptr)) {}

  // Of an element in a quad that starts in the row.
  __device__ bool IsInRow(int later) const { return kAligned || later < left_; }

  __device__ Quad& Staged(int start, int i) const {
    return At<Quad>(shared_ + start + i * sizeof(float));
  }

  __device__ void Store(Quad quad, int later) const {
    if constexpr (kType == DataType::kFloat32) {
      result_.Store(quad, later * SizeOf(kType));
    } else {
      result_.Store(uint2{PackPair(quad[0], quad[1], kType),
                          PackPair(quad[2], quad[3], kType)},
                    later * SizeOf(kType));
    }
  }

  // The first four of `count` elements.
  __device__ static uint4 Load(const std::byte* address, DataType type,
                               int count) {
    if (kAligned) return LoadQuadBits(address, type, count > 0);
    const Chunk bits = type == DataType::kFloat32
                           ? GatherChunk<4>(address, 4, count)
                           : GatherChunk<2>(address, 2, min(count, 4));
    return {bits[0], bits[1], bits[2], bits[3]};
  }

  __device__ void ReadParameters(const std::byte* scale, const std::byte* shift,
                                 int i, Quad& scales, Quad& shifts) const {
    const auto load = [&](const std::byte* buffer,
                          const RowProductParams::Operand& operand) {
      return Load(buffer + operand.start + i * FloatBytes(operand.type),
                  operand.type, operand.present ? params_.k - i : 0);
    };
    const uint4 scale_bits = load(scale, params_.scale);
    const uint4 shift_bits = load(shift, params_.shift);
    scales = params_.scale.present
                 ? QuadFromBits(scale_bits, params_.scale.type)
                 : Quad{1, 1, 1, 1};
    shifts = QuadFromBits(shift_bits, params_.shift.type);
  }

  __device__ uint4 ReadBits(int later) const {
    return Load(source_ + later * FloatBytes(type_), type_, left_ - later);
  }

  template <typename Visit>
  __device__ void ForEachQuad(const Quad& held, Visit visit) const {
    if constexpr (kLoops) {
      const int stride = params_.warps_per_row * kWarpSize * 4;
#pragma unroll 1
      for (int start = 0; start < left_; start += kLoadsInFlight * stride) {
        uint4 bits[kLoadsInFlight];
#pragma unroll
        for (int i = 0; i < kLoadsInFlight; ++i)
          bits[i] = ReadBits(start + i * stride);
#pragma unroll
        for (int i = 0; i < kLoadsInFlight; ++i) {
          if (start + i * stride < left_)
            visit(start + i * stride, QuadFromBits(bits[i], type_));
        }
      }
    } else if (left_ > 0) {
      visit(0, held);
    }
  }

  template <typename Term>
  __device__ float Mean(const Quad& held, int kind, Term term) const {
    float sum = 0;
    ForEachQuad(held, [&](int later, const Quad& quad) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if (IsInRow(later + j)) sum += term(quad[j]);
      }
    });
    sum = CombineLanes(sum, kWarpSize, SumOf());
    if (has_sum_) own_sum_.Store(sum, kind * kKindBytes);
    __syncthreads();
    return AddWarpSums(row_sums_, kind * kKindBytes) * inverse_k_;
  }

  const RowProductParams& params_;
  std::byte* const shared_;
  // The thread's first element, and how many the row has from there on.
  const int first_;
  const int left_;
  const DataType type_;
  const std::byte* const source_;
  const SharedPlace result_;
  const SharedPlace row_sums_;
  const SharedPlace own_sum_;
  const uint32_t has_sum_;
  const uint32_t subtracts_mean_;
  const float epsilon_;
  const float inverse_k_;
  // All blocks have the same rows, so only one checks them.
  int32_t* const overflow_;
  Quad scale_;
  Quad shift_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_NORM_CUH_
