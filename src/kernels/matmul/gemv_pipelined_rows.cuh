// Brings the rows of a pipelined GEMV into shared memory, normalized if they
// are to be.
//
// A word of packed weights unpacks into the pairs (0, 4), (1, 5), (2, 6) and
// (3, 7) of its eight elements, so for those each octet of a row is stored in
// that order. The four lanes of a column read a line of the row each, so the
// octets of a line are swizzled too.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_ROWS_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_ROWS_CUH_

#include <cstddef>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/matmul/gemv_pipelined_kernel.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

template <DataType kType, bool kPacked>
class RowStager {
 public:
  using Params = PipelinedGemvParams;

  __device__ RowStager(const Params& params, const std::byte* a,
                       std::byte* shared)
      : params_(params), product_(params.product), a_(a), shared_(shared) {}

  // Starts to copy the norm's constants.
  __device__ void Prepare(const std::byte* scale,
                          const std::byte* shift) const {
    Prepare(scale, product_.scale, product_.scale_start);
    Prepare(shift, product_.shift, product_.shift_start);
  }

  // The slices from `begin` to `end`. The whole block calls it, and it waits
  // for all copies that the block has started.
  __device__ void Stage(int begin, int end) const {
    constexpr int kOctets = Params::SliceLength(kPacked) / 8;
    const int in_group = threadIdx.x >> params_.row_shift;
    const int number = blockIdx.y * params_.group_rows + in_group;
    const bool exists = in_group < params_.group_rows && number < product_.m;
    const Row row = {
        .source = a_ + product_.a.start + number * product_.a.row_stride +
                  begin * kOctets * kChunkBytes,
        .staged =
            shared_ + product_.rows_start + in_group * product_.rows_pitch,
        .padded_octets = exists ? (end - begin) * kOctets : 0,
        .octets = exists ? product_.k / 8 - begin * kOctets : 0};
    // A row of fp32 is too wide for its place, and is read where it is.
    const int copied = product_.a.type == DataType::kFloat32 ? 0 : row.octets;
#pragma unroll 2
    for (int i = First(); i < row.padded_octets; i += Stride())
      StartChunkCopy(row.Place(i), row.source + i * kChunkBytes, i < copied);
    FinishChunkCopies();
    if (product_.normalizes) {
      Normalize(row);
    } else if constexpr (kPacked) {
#pragma unroll 4
      for (int i = First(); i < row.padded_octets; i += Stride()) {
        const Chunk octet = At<Chunk>(row.Place(i));
        At<Chunk>(row.Place(i)) = {
            LowHalves(octet[0], octet[2]), HighHalves(octet[0], octet[2]),
            LowHalves(octet[1], octet[3]), HighHalves(octet[1], octet[3])};
      }
    }
    __syncthreads();
  }

 private:
  struct Row {
    __device__ std::byte* Place(int i) const {
      return staged + (kPacked ? i ^ (i >> 2 & 6) : i) * kChunkBytes;
    }

    const std::byte* source;
    std::byte* staged;
    int padded_octets;
    // To the end of the row.
    int octets;
  };

  struct Octet {
    float values[8];
  };

  __device__ int Stride() const { return 1 << params_.row_shift; }
  __device__ int First() const { return threadIdx.x & (Stride() - 1); }

  __device__ void Prepare(const std::byte* buffer,
                          const RowProductParams::Operand& operand,
                          int start) const {
    if (!operand.present) return;
#pragma unroll 1
    for (int i = threadIdx.x * kChunkBytes;
         i < product_.k * FloatBytes(operand.type);
         i += Params::kWarps * kWarpSize * kChunkBytes)
      StartChunkCopy(shared_ + start + i, buffer + operand.start + i, true);
  }

  __device__ static Octet Widened(Chunk bits, DataType type) {
    Octet octet;
#pragma unroll
    for (int j = 0; j < 8; ++j)
      octet.values[j] = FloatFromBits(bits[j / 2] >> j % 2 * 16, type);
    return octet;
  }

  __device__ static Octet OctetOf(const std::byte* vector, DataType type,
                                  int i) {
    if (type == DataType::kFloat32) {
      const Quad low = At<Quad>(vector + 2 * i * sizeof(Quad));
      const Quad high = At<Quad>(vector + (2 * i + 1) * sizeof(Quad));
      return {{low[0], low[1], low[2], low[3], high[0], high[1], high[2],
               high[3]}};
    }
    return Widened(At<Chunk>(vector + i * kChunkBytes), type);
  }

  // With kPlain, the row and the scale are of kType, and there is no shift.
  template <bool kPlain>
  __device__ Octet Load(const Row& row, int i) const {
    const DataType type = kPlain ? kType : product_.a.type;
    return type == DataType::kFloat32 ? OctetOf(row.source, type, i)
                                      : Widened(At<Chunk>(row.Place(i)), type);
  }

  // Of the row's elements less `center`, or of their squares.
  template <bool kPlain, bool kSquares>
  __device__ float Mean(const Row& row, float center) const {
    float parts[2] = {};
#pragma unroll(kPlain ? 4 : 1)
    for (int i = First(); i < row.octets; i += Stride()) {
      const Octet octet = Load<kPlain>(row, i);
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const float x = octet.values[j] - center;
        parts[j % 2] += kSquares ? x * x : x;
      }
    }
    float sum = CombineLanes(parts[0] + parts[1], Stride(), SumOf());
    Quad* const sums = reinterpret_cast<Quad*>(shared_) + (kSquares ? 2 : 0);
    reinterpret_cast<float*>(sums)[WarpNumber()] = sum;
    __syncthreads();
    if (Stride() > kWarpSize) {
      static_assert(Params::kWarps == 8);
      const Quad quads[] = {sums[0], sums[1]};
      sum = 0;
#pragma unroll
      for (int i = 0; i < Params::kWarps; ++i) {
        if ((i * kWarpSize ^ threadIdx.x) < Stride())
          sum += quads[i / 4][i % 4];
      }
    }
    return sum * product_.inverse_k;
  }

  __device__ void Normalize(const Row& row) const {
    if (product_.a.type == kType && product_.scale.present &&
        product_.scale.type == kType && !product_.shift.present &&
        !product_.subtract_mean && product_.norm_overflow == nullptr) {
      NormalizeAs<true>(row);
    } else {
      NormalizeAs<false>(row);
    }
  }

  template <bool kPlain>
  __device__ void NormalizeAs(const Row& row) const {
    const float mean =
        !kPlain && product_.subtract_mean ? Mean<false, false>(row, 0) : 0;
    const float factor =
        rsqrtf(Mean<kPlain, true>(row, mean) + product_.epsilon);
#pragma unroll(kPlain ? 2 : 1)
    for (int i = First(); i < row.octets; i += Stride()) {
      Octet octet = Load<kPlain>(row, i);
      float(&x)[8] = octet.values;
#pragma unroll
      for (float& value : x) value = (value - mean) * factor;
      if (kPlain || product_.scale.present) {
        const Octet scale = OctetOf(shared_ + product_.scale_start,
                                    kPlain ? kType : product_.scale.type, i);
#pragma unroll
        for (int j = 0; j < 8; ++j) x[j] *= scale.values[j];
      }
      if (!kPlain && product_.shift.present) {
        const Octet shift =
            OctetOf(shared_ + product_.shift_start, product_.shift.type, i);
#pragma unroll
        for (int j = 0; j < 8; ++j) x[j] += shift.values[j];
      }
      Chunk pairs;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        pairs[j] = kPacked ? PackPair(x[j], x[j + 4], kType)
                           : PackPair(x[2 * j], x[2 * j + 1], kType);
      }
      At<Chunk>(row.Place(i)) = pairs;
      if constexpr (!kPlain && kType == DataType::kFloat16)
        CheckOverflow(x, product_.norm_overflow);
    }
  }

  const Params& params_;
  const RowProductParams& product_;
  const std::byte* const a_;
  std::byte* const shared_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_ROWS_CUH_
