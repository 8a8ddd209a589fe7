// Brings the rows of an int4 GEMV into shared memory, normalized if they are to
// be.
//
// A word of weights unpacks into the pairs (0, 4), (1, 5), (2, 6) and (3, 7) of
// its eight elements, so each octet of a row is stored in that order. The four
// lanes of a column have four neighbouring octets each in a step. Those are
// stored transposed, so that the lanes read adjacent chunks.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_INT4_ROWS_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_INT4_ROWS_CUH_

#include <cstddef>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/matmul/gemv_int4_kernel.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// Into the first-level cache.
__device__ inline void PrefetchLine(const std::byte* address) {
  asm volatile(
      "prefetch.global.L1 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

template <DataType kType>
class RowStager {
 public:
  __device__ RowStager(const Int4ProductParams& params, const std::byte* a,
                       std::byte* shared)
      : RowStager(params, a, shared,
                  threadIdx.x / kWarpSize >> params.row_shift) {}

  // Reads only constants.
  __device__ void Prepare(const std::byte* scale,
                          const std::byte* shift) const {
    // The last step may reach past the row.
    const int length = left_ + first_;
    if (length > 0 && first_ < (-length & (Int4ProductParams::kStep - 1)))
      At<Chunk>(PlaceOf(length + first_)) = {};
    if (!product_.normalizes) return;
#pragma unroll 2
    for (int i = threadIdx.x * 4; i < product_.k; i += blockDim.x * 4) {
      const Quad scales = LoadQuad(scale, product_.scale, i);
      const Quad shifts = LoadQuad(shift, product_.shift, i);
      Staged(product_.scale_start, i) =
          product_.scale.present ? scales : Quad{1, 1, 1, 1};
      if (product_.shift.present) Staged(product_.shift_start, i) = shifts;
    }
  }

  // The whole block calls it.
  __device__ void Run() const {
    if (product_.normalizes) {
      Normalize();
    } else {
      Copy();
    }
    __syncthreads();
  }

 private:
  static constexpr int kWarps = Int4ProductParams::kWarps;

  __device__ RowStager(const Int4ProductParams& params, const std::byte* a,
                       std::byte* shared, int row)
      : product_(params.product),
        shared_(shared),
        row_(row),
        stride_(kWarpSize * 8 << params.row_shift),
        first_(threadIdx.x * 8 & (stride_ - 1)),
        left_(Early((row < params.group_rows &&
                             blockIdx.y * params.group_rows + row < product_.m
                         ? product_.k
                         : 0) -
                    first_)),
        source_(Early(a + product_.a.start +
                      (blockIdx.y * params.group_rows + row) *
                          product_.a.row_stride +
                      first_ * FloatBytes(product_.a.type))),
        place_(PlaceOf(first_)) {}

  __device__ std::byte* PlaceOf(int i) const {
    const int octet = i / 8;
    const int chunk = (octet & ~15) | (octet & 3) << 2 | (octet >> 2 & 3);
    return shared_ + product_.rows_start + row_ * product_.rows_pitch +
           chunk * kChunkBytes;
  }

  __device__ Quad& Staged(int start, int i) const {
    return At<Quad>(shared_ + start + i * sizeof(float));
  }

  __device__ static Quad LoadQuad(const std::byte* buffer,
                                  const RowProductParams::Operand& operand,
                                  int i) {
    return QuadFromBits(
        LoadQuadBits(buffer + operand.start + i * FloatBytes(operand.type),
                     operand.type, operand.present),
        operand.type);
  }

  // Through cp.async, so that all loads are in flight at once.
  __device__ void Copy() const {
#pragma unroll 1
    for (int later = 0; later < left_; later += stride_)
      StartChunkCopy(PlaceOf(first_) + later * 2, source_ + later * 2, true);
    FinishChunkCopies();
#pragma unroll 1
    for (int later = 0; later < left_; later += stride_) {
      const Chunk octet = place_.Load<Chunk>(later * 2);
      place_.Store(
          Chunk{LowHalves(octet[0], octet[2]), HighHalves(octet[0], octet[2]),
                LowHalves(octet[1], octet[3]), HighHalves(octet[1], octet[3])},
          later * 2);
    }
  }

  struct Octet {
    Quad low;
    Quad high;
  };

  __device__ Octet LoadOctet(int later) const {
    const DataType type = product_.a.type;
    const std::byte* const address = source_ + later * FloatBytes(type);
    const uint4 low = LoadQuadBits(address, type, later < left_);
    const uint4 high =
        LoadQuadBits(address + 4 * FloatBytes(type), type, later < left_);
    return {QuadFromBits(low, type), QuadFromBits(high, type)};
  }

  // `octet` is the thread's first, which it holds.
  template <typename Visit>
  __device__ void ForEachOctet(Octet octet, Visit visit) const {
#pragma unroll 1
    for (int later = 0; later < left_;) {
      visit(later, octet);
      later += stride_;
      if (later < left_) octet = LoadOctet(later);
    }
  }

  // Of the row's elements less `center`, or of their squares.
  __device__ float Mean(const Octet& held, float center, bool squares) const {
    float sum = 0;
    ForEachOctet(held, [&](int /*later*/, const Octet& octet) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const float x = octet.low[j] - center;
        const float y = octet.high[j] - center;
        sum += squares ? x * x + y * y : x + y;
      }
    });
    sum = CombineLanes(sum, kWarpSize, SumOf());
    // By row and warp. A warp gives zero to all rows but its own.
    float* const sums =
        reinterpret_cast<float*>(shared_ + Int4ProductParams::kSumsBytes) -
        (squares ? 1 : 2) * kMaxProductRows * kWarps;
    const int lane = threadIdx.x % kWarpSize;
    if (lane < kMaxProductRows)
      sums[lane * kWarps + WarpNumber()] = lane == row_ ? sum : 0;
    __syncthreads();
    static_assert(kWarps == 8);
    const Quad* const parts =
        reinterpret_cast<const Quad*>(sums + row_ * kWarps);
    const auto total = [](Quad quad) {
      return quad[0] + quad[1] + (quad[2] + quad[3]);
    };
    return (total(parts[0]) + total(parts[1])) * product_.inverse_k;
  }

  __device__ void Normalize() const {
#pragma unroll 1
    for (int later = stride_; later < left_; later += stride_)
      PrefetchLine(source_ + later * FloatBytes(product_.a.type));
    const Octet held = LoadOctet(0);
    const float mean = product_.subtract_mean ? Mean(held, 0, false) : 0;
    const float factor = rsqrtf(Mean(held, mean, true) + product_.epsilon);
    const auto normalized = [&](Quad quad, int i) {
      const Quad scale = Staged(product_.scale_start, i);
      const Quad shift =
          product_.shift.present ? Staged(product_.shift_start, i) : Quad{};
#pragma unroll
      for (int j = 0; j < 4; ++j)
        quad[j] = (quad[j] - mean) * scale[j] * factor + shift[j];
      if constexpr (kType == DataType::kFloat16)
        CheckOverflow(quad.values, product_.norm_overflow);
      return quad;
    };
    ForEachOctet(held, [&](int later, const Octet& octet) {
      const Quad low = normalized(octet.low, first_ + later);
      const Quad high = normalized(octet.high, first_ + later + 4);
      Chunk pairs;
#pragma unroll
      for (int j = 0; j < 4; ++j) pairs[j] = PackPair(low[j], high[j], kType);
      place_.Store(pairs, later * 2);
    });
  }

  const RowProductParams& product_;
  std::byte* const shared_;
  const int row_;  // In the group.
  // Between a thread's octets, a multiple of a step.
  const int stride_;
  // The thread's first element, and how many the row has from there on.
  const int first_;
  const int left_;
  const std::byte* const source_;
  const SharedPlace place_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_INT4_ROWS_CUH_
