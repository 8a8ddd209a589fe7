// Brings the rows of a pipelined GEMV into shared memory, normalized if they
// are to be.
//
// A word of packed weights unpacks into the pairs (0, 4), (2, 6), (1, 5) and
// (3, 7) of its eight elements, so for those each octet of a row is stored in
// that order. The four lanes of a column read a line of the row each, so lines
// are padded too. With few rows, the padding has the sums of a line's halves.

#ifndef GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_ROWS_CUH_
#define GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_ROWS_CUH_

#include <cstddef>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/line_copy.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/matmul/gemv_pipelined_kernel.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// Of the first `count` values, a power of two, without a branch.
template <int kCount>
__device__ float SumOfFirst(float (&values)[kCount], int count) {
#pragma unroll
  for (int distance = 1; distance < kCount; distance *= 2) {
#pragma unroll
    for (int i = 0; i < kCount; i += 2 * distance)
      values[i] += i > 0 || distance < count ? values[i + distance] : 0;
  }
  return values[0];
}

// Each row has a warp or more, whose threads take its octets in turn.
template <DataType kType, bool kPacked, int kRows>
class RowStager {
 public:
  using Params = PipelinedGemvParams;

  // For the slices from `begin` to `end`. Starts to copy the norm's constants.
  __device__ RowStager(const Params& params, const std::byte* a,
                       const std::byte* scale, const std::byte* shift,
                       std::byte* shared, int warp, int begin, int end)
      : RowStager(params, a, shared, warp, begin * kOctets, end * kOctets,
                  warp * kWarpSize >> params.row_shift,
                  threadIdx.x & ((1 << params.row_shift) - 1)) {
    StartCopy(scale, product_.scale, product_.scale_start);
    StartCopy(shift, product_.shift, product_.shift_start);
  }

  __device__ void Start() const {
#pragma unroll 1
    for (int i = 0; i < padded_; i += stride_) {
      StartLineCopy(place_.address() + BytesOf(i), source_ + i * kChunkBytes,
                    i < copied_);
    }
  }

  // The whole block calls it, and it waits for all copies that the block has
  // started.
  __device__ void Finish() const {
    FinishChunkCopies();
    if (work_ == Work::kPlainNorm) {
      Normalize<true>();
    } else if (work_ == Work::kAnyNorm) {
      Normalize<false>();
    } else if constexpr (kPacked) {
      int i = 0;
#pragma unroll 1
      for (; i + 3 * stride_ < padded_; i += 4 * stride_) Reorder<4>(i);
#pragma unroll 1
      for (; i < padded_; i += stride_) Reorder<1>(i);
    }
    __syncthreads();
  }

 private:
  static constexpr int kWarps = Params::WarpsFor(kRows);
  static constexpr int kOctets = Params::SliceLength(kPacked) / 8;

  enum class Work : uint32_t {
    kCopy,
    // An RMS norm whose rows and scale are of kType.
    kPlainNorm,
    kAnyNorm
  };

  struct Octet {
    float values[8];
  };

  __device__ RowStager(const Params& params, const std::byte* a,
                       std::byte* shared, int warp, int begin, int end, int row,
                       int first)
      : product_(params.product),
        shared_(shared),
        stride_(Settled(1 << params.row_shift)),
        first_(Settled(first)),
        has_row_(row < params.group_rows &&
                 blockIdx.y * params.group_rows + row < product_.m),
        // A warp has whole slices of packed weights, so its lanes agree.
        padded_(__shfl_sync(kAllLanes, has_row_ ? end - begin - first : 0,
                            kPacked ? 0 : threadIdx.x % kWarpSize)),
        left_(Settled(has_row_ ? product_.k / 8 - begin - first : 0)),
        // A row of fp32 is too wide for its place, and is read where it is.
        copied_(Settled(product_.a.type == DataType::kFloat32 ? 0 : left_)),
        source_(Settled(a + product_.a.start + (begin + first) * kChunkBytes +
                        (blockIdx.y * params.group_rows + row) *
                            product_.a.row_stride)),
        place_(Settled(SharedPlace(
            shared + product_.rows_start + row * product_.rows_pitch +
            first * kChunkBytes + (kPacked ? first / 8 * kChunkBytes : 0)))),
        own_sum_(Settled(SharedPlace(shared + warp * sizeof(float)))),
        warp_(warp),
        work_(WorkOf(product_)) {}

  __device__ static Work WorkOf(const RowProductParams& product) {
    const bool is_plain = product.a.type == kType && product.scale.present &&
                          product.scale.type == kType &&
                          !product.shift.present && !product.subtract_mean &&
                          product.norm_overflow == nullptr;
    const Work norm = is_plain ? Work::kPlainNorm : Work::kAnyNorm;
    return static_cast<Work>(__shfl_sync(
        kAllLanes,
        static_cast<uint32_t>(product.normalizes ? norm : Work::kCopy), 0));
  }

  // Of a whole number of lines.
  __device__ static int BytesOf(int octets) {
    return octets * (kPacked ? kChunkBytes + kChunkBytes / 8 : kChunkBytes);
  }

  __device__ void StartCopy(const std::byte* buffer,
                            const RowProductParams::Operand& operand,
                            int start) const {
    if (!operand.present) return;
#pragma unroll 1
    for (int i = threadIdx.x * kChunkBytes;
         i < product_.k * FloatBytes(operand.type);
         i += kWarps * kWarpSize * kChunkBytes)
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
      return {
          {low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]}};
    }
    return Widened(At<Chunk>(vector + i * kChunkBytes), type);
  }

  // The octet that lies this many after the thread's first.
  template <bool kPlain>
  __device__ Octet Load(int later) const {
    const DataType type = kPlain ? kType : product_.a.type;
    return type == DataType::kFloat32
               ? OctetOf(source_ + first_ * kChunkBytes, type, later)
               : Widened(place_.Load<Chunk>(BytesOf(later)), type);
  }

  // The whole warp calls it.
  template <int kCount>
  __device__ void Store(const Chunk (&pairs)[kCount], int later) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      place_.Store(pairs[i], BytesOf(later + i * stride_));
    if constexpr (kRows == Params::kFewRows) {
      float sums[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        Octet octet = Widened(pairs[i], kType);
        sums[i] = SumOfFirst(octet.values, 8);
      }
      // The shuffles keep their order, so those of all octets go side by side.
#pragma unroll
      for (int i = 0; i < 2 * kCount; ++i) {
        float& sum = sums[i % kCount];
        sum += __shfl_xor_sync(kAllLanes, sum, 2 - i / kCount);
      }
      const int lane = threadIdx.x % 8;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (lane % 4 != 0) break;
        place_.Store(sums[i], BytesOf(later + i * stride_) +
                                  (8 - lane) * kChunkBytes + lane);
      }
    }
  }

  // Of this many of the thread's octets, from the one `later` on.
  template <int kCount>
  __device__ void Reorder(int later) const {
    Chunk pairs[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Chunk octet = place_.Load<Chunk>(BytesOf(later + i * stride_));
      pairs[i] = {LowHalves(octet[0], octet[2]), LowHalves(octet[1], octet[3]),
                  HighHalves(octet[0], octet[2]),
                  HighHalves(octet[1], octet[3])};
    }
    Store(pairs, later);
  }

  // Of the row's elements less `center`, or of their squares.
  template <bool kPlain, bool kSquares>
  __device__ float Mean(float center) const {
    float parts[2] = {};
#pragma unroll 1
    for (int i = 0; i < left_; i += stride_) {
      const Octet octet = Load<kPlain>(i);
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const float x = octet.values[j] - center;
        parts[j % 2] += kSquares ? x * x : x;
      }
    }
    constexpr int kStart = kSquares ? 0 : Params::kNormSumsBytes / 2;
    own_sum_.Store(CombineLanes(parts[0] + parts[1], kWarpSize, SumOf()),
                   kStart);
    __syncthreads();
    // The row's warps are an aligned run of them.
    const int warps = stride_ / kWarpSize;
    const int start = kStart - (warp_ & (warps - 1)) * sizeof(float);
    float sums[kWarps];
#pragma unroll
    for (int i = 0; i < kWarps; ++i)
      sums[i] = own_sum_.Load<float>(start + (i & (warps - 1)) * sizeof(float));
    return SumOfFirst(sums, warps) * product_.inverse_k;
  }

  template <bool kPlain>
  __device__ void Normalize() const {
    const float mean =
        !kPlain && product_.subtract_mean ? Mean<false, false>(0) : 0;
    const float factor = rsqrtf(Mean<kPlain, true>(mean) + product_.epsilon);
#pragma unroll 1
    for (int i = 0; i < padded_; i += stride_) {
      Chunk pairs = {};
      if (i < left_) {
        const Octet octet = Normalized<kPlain>(i, mean, factor);
        const float(&x)[8] = octet.values;
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const int low = kPacked ? j % 2 * 2 + j / 2 : 2 * j;
          pairs[j] = PackPair(x[low], x[low + (kPacked ? 4 : 1)], kType);
        }
        if constexpr (!kPlain && kType == DataType::kFloat16)
          CheckOverflow(x, product_.norm_overflow);
      }
      if (kPacked || i < left_) Store<1>({pairs}, i);
    }
  }

  template <bool kPlain>
  __device__ Octet Normalized(int later, float mean, float factor) const {
    Octet octet = Load<kPlain>(later);
    float(&x)[8] = octet.values;
#pragma unroll
    for (float& value : x) value = (value - mean) * factor;
    if (kPlain || product_.scale.present) {
      const Octet scale =
          OctetOf(shared_ + product_.scale_start,
                  kPlain ? kType : product_.scale.type, first_ + later);
#pragma unroll
      for (int j = 0; j < 8; ++j) x[j] *= scale.values[j];
    }
    if (!kPlain && product_.shift.present) {
      const Octet shift = OctetOf(shared_ + product_.shift_start,
                                  product_.shift.type, first_ + later);
#pragma unroll
      for (int j = 0; j < 8; ++j) x[j] += shift.values[j];
    }
    return octet;
  }

  const RowProductParams& product_;
  std::byte* const shared_;
  // All of these count octets. The thread's first is at `source_` and `place_`,
  // and the row has `left_` from there on.
  const int stride_;
  const int first_;
  const bool has_row_;
  const int padded_;  // To the end of the last slice.
  const int left_;
  const int copied_;
  const std::byte* const source_;
  const SharedPlace place_;
  const SharedPlace own_sum_;
  const int warp_;
  const Work work_;
};

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_MATMUL_GEMV_PIPELINED_ROWS_CUH_
