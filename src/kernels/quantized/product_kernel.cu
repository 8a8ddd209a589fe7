#include "src/kernels/quantized/product_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/activation.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

using Params = IntegerProductParams;
constexpr int kChunk = 16;

template <int kSide, int kTermsAtOnce, int kStageCount, int kColumnWarps>
struct Tiling {
  static constexpr int kTile = kSide;
  static constexpr int kDepth = kTermsAtOnce;
  static constexpr int kStages = kStageCount;
  static constexpr int kWarpsAcross = kColumnWarps;
  static constexpr int kThreads = 2 * kWarpsAcross * kWarpSize;
  static constexpr int kChunks = kDepth / kChunk;
  // A warp's share, in groups of 16 rows of each operand.
  static constexpr int kGroupsOfA = kTile / 2 / 16;
  static constexpr int kGroupsOfB = kTile / kWarpsAcross / 16;

  // Eight neighbouring rows have a chunk in eight different groups of banks.
  __device__ static int Place(int row, int chunk) {
    return row * kDepth + (chunk ^ (row / (8 / kChunks) % kChunks)) * kChunk;
  }
};
using Small = Tiling<32, 128, 6, 2>;
using Large = Tiling<128, 64, 3, 4>;

__device__ int64_t OffsetOf(const JoinedAxes& axes, uint32_t index) {
  const uint32_t inner = axes.extents[0].TakeRemainder(index);
  const uint32_t middle = axes.extents[1].TakeRemainder(index);
  return inner * axes.strides[0] + middle * axes.strides[1] +
         index * axes.strides[2];
}

__device__ __noinline__ void GatherChunk(std::byte* to, const std::byte* row,
                                         const JoinedAxes& terms,
                                         uint32_t first, uint32_t count) {
  uint32_t words[4] = {};
#pragma unroll
  for (int i = 0; i < kChunk; ++i) {
    if (first + i >= count) continue;
    const uint32_t byte =
        __ldcg(&At<uint8_t>(row + OffsetOf(terms, first + i)));
    words[i / 4] |= byte << (i % 4 * 8);
  }
  At<uint4>(to) = {words[0], words[1], words[2], words[3]};
}

// Brings an operand's rows to shared memory, with zeros after the last term.
template <typename T>
class Copier {
 public:
  __device__ Copier(const std::byte* buffer, const IntegerOperand& operand,
                    uint32_t batch, uint32_t first_row, uint32_t terms)
      : operand_(operand), terms_(terms) {
#pragma unroll
    for (int i = 0; i < kRows; ++i)
      rows_[i] = buffer + operand.start + batch * operand.batch_stride +
                 OffsetOf(operand.rows,
                          min(first_row + RowOf(i), operand.row_count - 1));
  }

  __device__ void Start(std::byte* tile, uint32_t step) const {
    const int chunk = threadIdx.x % T::kChunks;
    const uint32_t term = step * T::kDepth + chunk * kChunk;
    const int64_t offset = term < terms_ ? OffsetOf(operand_.terms, term) : 0;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      std::byte* const to = tile + T::Place(RowOf(i), chunk);
      if (operand_.in_chunks) {
        StartChunkCopy(to, rows_[i] + offset, term < terms_);
      } else {
        GatherChunk(to, rows_[i], operand_.terms, term, terms_);
      }
    }
  }

 private:
  static constexpr int kRows = T::kTile * T::kChunks / T::kThreads;

  __device__ static int RowOf(int i) {
    return (threadIdx.x + i * T::kThreads) / T::kChunks;
  }

  const IntegerOperand& operand_;
  const uint32_t terms_;
  const std::byte* rows_[kRows];
};

// Flipping the top bit takes 128 from an unsigned byte, and makes it signed.
__device__ uint32_t FlipOf(const IntegerOperand& operand) {
  return operand.is_unsigned ? 0x80808080U : 0;
}

// A warp's groups of 16 rows by 32 terms, as signed bytes.
template <typename T, int kGroups>
struct Fragments {
  __device__ void Load(const std::byte* tile, int first_row, int chunk,
                       uint32_t flip) {
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      LoadMatrices(tile + T::Place(first_row + group * 16 + lane % 16,
                                   chunk + lane / 16),
                   words[group]);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        words[group][i] ^= flip;
        int& sum = sums[2 * group + i % 2];
        sum = __dp4a(static_cast<int>(words[group][i]), 0x01010101, sum);
      }
    }
  }

  // After this, sums[i] is that of all the terms of row 8 * i + lane / 4.
  __device__ void MergeSums() {
#pragma unroll
    for (int& sum : sums) {
      sum += __shfl_xor_sync(kAllLanes, sum, 1);
      sum += __shfl_xor_sync(kAllLanes, sum, 2);
    }
  }

  uint32_t words[kGroups][4];
  int sums[2 * kGroups] = {};
};

__device__ void MultiplyBytes(const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                              uint32_t (&c)[4]) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// What the result needs to know of one row of an operand. The arithmetic wraps.
struct Row {
  Row() = default;
  __device__ Row(const std::byte* zeros, const IntegerOperand& operand,
                 uint32_t batch, uint32_t row, int row_sum)
      : sum(row_sum) {
    const uint8_t byte = __ldcg(&At<uint8_t>(
        zeros + operand.zero_start + batch * operand.zero_strides[0] +
        min(row, operand.row_count - 1) * operand.zero_strides[1]));
    signed_zero = static_cast<int8_t>(byte ^ FlipOf(operand));
    zero = operand.is_unsigned ? byte : signed_zero;
  }

  uint32_t sum;
  uint32_t zero;
  uint32_t signed_zero;  // Shifted as the fragments are.
};

__device__ float Element(const std::byte* buffer, const ColumnVector& vector,
                         uint32_t column, float otherwise) {
  return vector.exists ? __ldcg(&At<float>(buffer + vector.start +
                                           column * vector.stride))
                       : otherwise;
}

// Called, since a thread has up to 32 pairs.
__device__ __noinline__ float2 Activate(Activation activation, float2 pair) {
  float values[2] = {pair.x, pair.y};
  ApplyActivation<false>(activation, values);
  return {values[0], values[1]};
}

template <typename T>
__global__ void __launch_bounds__(T::kThreads)
    MultiplyIntegers(const std::byte* a, const std::byte* b,
                     const std::byte* a_zero, const std::byte* b_zero,
                     const std::byte* scale, const std::byte* other_scale,
                     const std::byte* bias, std::byte* output,
                     const __grid_constant__ Params params) {
  __shared__ __align__(128)
      std::byte tiles[T::kStages][2][T::kTile * T::kDepth];
  uint32_t batch = blockIdx.x;
  const uint32_t first_column =
      params.column_tiles.TakeRemainder(batch) * T::kTile;
  const uint32_t first_row = params.row_tiles.TakeRemainder(batch) * T::kTile;
  const uint32_t steps = (params.term_count + T::kDepth - 1) / T::kDepth;
  const Copier<T> from_a(a, params.a, batch, first_row, params.term_count);
  const Copier<T> from_b(b, params.b, batch, first_column, params.term_count);

  if (!params.b_is_constant) AwaitPredecessorFirst();
#pragma unroll 1
  for (uint32_t step = 0; step < min(steps, T::kStages - 1U); ++step)
    from_b.Start(tiles[step][1], step);
  if (params.b_is_constant) AwaitPredecessorFirst();
#pragma unroll 1
  for (uint32_t step = 0; step < T::kStages - 1; ++step) {
    if (step < steps) from_a.Start(tiles[step][0], step);
    CloseCopyGroup();
  }

  const int warp = threadIdx.x / kWarpSize;
  const int warp_row = warp / T::kWarpsAcross * T::kGroupsOfA * 16;
  const int warp_column = warp % T::kWarpsAcross * T::kGroupsOfB * 16;
  Fragments<T, T::kGroupsOfA> x;
  Fragments<T, T::kGroupsOfB> y;
  uint32_t sums[T::kGroupsOfA][2 * T::kGroupsOfB][4] = {};
#pragma unroll 1
  for (uint32_t step = 0; step < steps; ++step) {
    FinishCopyGroups<T::kStages - 2>();
    __syncthreads();
    if (const uint32_t later = step + T::kStages - 1; later < steps) {
      from_a.Start(tiles[later % T::kStages][0], later);
      from_b.Start(tiles[later % T::kStages][1], later);
    }
    CloseCopyGroup();
#pragma unroll
    for (int chunk = 0; chunk < T::kChunks; chunk += 2) {
      x.Load(tiles[step % T::kStages][0], warp_row, chunk, FlipOf(params.a));
      y.Load(tiles[step % T::kStages][1], warp_column, chunk, FlipOf(params.b));
#pragma unroll
      for (int i = 0; i < T::kGroupsOfA; ++i) {
#pragma unroll
        for (int j = 0; j < 2 * T::kGroupsOfB; ++j)
          MultiplyBytes(x.words[i], y.words[j / 2][j % 2],
                        y.words[j / 2][j % 2 + 2], sums[i][j]);
      }
    }
  }
  x.MergeSums();
  y.MergeSums();

  const int lane = threadIdx.x % kWarpSize;
  const uint32_t m = params.a.row_count;
  const uint32_t n = params.b.row_count;
  const uint32_t padded = steps * T::kDepth;
  const uint32_t padding = padded - params.term_count;
  const uint32_t own_row = first_row + warp_row + lane / 4;
  Row rows[2 * T::kGroupsOfA];
#pragma unroll
  for (int i = 0; i < 2 * T::kGroupsOfA; ++i)
    rows[i] = Row(a_zero, params.a, batch, own_row + 8 * i, x.sums[i]);
  // All loads come before the first store, which they could not pass.
  const uint32_t own_column = first_column + warp_column + lane % 4 * 2;
  Row columns[2 * T::kGroupsOfB][2];
  float factors[2 * T::kGroupsOfB][2];
  float shifts[2 * T::kGroupsOfB][2];
#pragma unroll
  for (int j = 0; j < 2 * T::kGroupsOfB; ++j) {
#pragma unroll
    for (int e = 0; e < 2; ++e) {
      const uint32_t column = min(own_column + 8 * j + e, n - 1);
      columns[j][e] =
          Row(b_zero, params.b, batch, column,
              __shfl_sync(kAllLanes, y.sums[j], (lane % 4 * 2 + e) * 4));
      factors[j][e] = Element(scale, params.scale, column, 1) *
                      Element(other_scale, params.other_scale, column, 1);
      shifts[j][e] = Element(bias, params.bias, column, -0.0F);
    }
  }
#pragma unroll
  for (int i = 0; i < 2 * T::kGroupsOfA; ++i) {
    const Row& row = rows[i];
    if (own_row + 8 * i >= m) break;
    uint32_t* const results = &At<uint32_t>(output + params.output_start) +
                              (int64_t{batch} * m + own_row + 8 * i) * n;
#pragma unroll
    for (int j = 0; j < 2 * T::kGroupsOfB; ++j) {
      const auto centered = [&](int e) {
        const Row& column = columns[j][e];
        return sums[i / 2][j][i % 2 * 2 + e] - row.signed_zero * column.sum +
               (padded * row.signed_zero - row.sum) * column.signed_zero -
               padding * row.zero * column.zero;
      };
      const auto scaled = [&](int e) {
        return __fadd_rn(
            __fmul_rn(static_cast<int32_t>(centered(e)), factors[j][e]),
            shifts[j][e]);
      };
      uint2 bits = {centered(0), centered(1)};
      if (params.scale.exists) {
        float2 pair = {scaled(0), scaled(1)};
        if (params.activation != Activation::kNone)
          pair = Activate(params.activation, pair);
        bits = {__float_as_uint(pair.x), __float_as_uint(pair.y)};
      }
      const uint32_t column = own_column + 8 * j;
      if (column >= n) break;
      if (params.stores_pairs) {
        *reinterpret_cast<uint2*>(results + column) = bits;
      } else {
        results[column] = bits.x;
        if (column + 1 < n) results[column + 1] = bits.y;
      }
    }
  }
}

template <typename T>
IntegerProductKernel KernelOf() {
  return {MultiplyIntegers<T>, T::kTile, T::kThreads};
}

}  // namespace

IntegerProductKernel SmallIntegerProductKernel() { return KernelOf<Small>(); }
IntegerProductKernel LargeIntegerProductKernel() { return KernelOf<Large>(); }

}  // namespace graphlease::kernels
