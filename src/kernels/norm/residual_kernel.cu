#include "src/kernels/norm/residual_kernel.h"

#include <type_traits>
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

using Params = ResidualNormParams;
constexpr int kElements = Params::kChunkElements;

// A thread's share of one row, as it lies in memory.
template <DataType kType, int kChunks>
class Share {
 public:
  // What is absent or past the row's end is `otherwise`.
  __device__ void Load(const std::byte* address, int chunks, float otherwise) {
    const uint32_t word = kType == DataType::kFloat32
                              ? __float_as_uint(otherwise)
                              : PackPair(otherwise, otherwise, kType);
#pragma unroll
    for (int i = 0; i < kChunks * kLoads; ++i) {
      bits_[i] = {word, word, word, word};
      LoadChunkIf(i / kLoads < chunks, address + Offset(i), bits_[i].values);
    }
  }

  __device__ float operator[](int i) const {
    if constexpr (kType == DataType::kFloat32)
      return __uint_as_float(bits_[i / 4][i % 4]);
    return FloatFromBits(bits_[i / 8][i % 8 / 2] >> i % 2 * 16, kType);
  }

  __device__ static void Store(const float (&values)[kChunks * kElements],
                               std::byte* address, int chunks) {
#pragma unroll
    for (int i = 0; i < kChunks * kLoads; ++i) {
      const float* x = values + i * kElements / kLoads;
      const auto word = [x](int j) {
        return kType == DataType::kFloat32
                   ? __float_as_uint(x[j])
                   : PackPair(x[2 * j], x[2 * j + 1], kType);
      };
      const uint4 bits = {word(0), word(1), word(2), word(3)};
      StoreChunkIf(i / kLoads < chunks, address + Offset(i), bits);
    }
  }

  __device__ static int64_t Start(const Params::Rows& rows, int64_t row) {
    return rows.start + row * rows.pitch + threadIdx.x * kTypedChunkBytes;
  }

 private:
  using Bits = Packed<uint32_t, 4>;
  static constexpr int kTypedChunkBytes = kElements * SizeOf(kType);
  static constexpr int kLoads = kTypedChunkBytes / sizeof(Bits);

  __device__ static uint32_t Offset(int load) {
    return load / kLoads * blockDim.x * kTypedChunkBytes +
           load % kLoads * sizeof(Bits);
  }

  Bits bits_[kChunks * kLoads];
};

// Of the chunks that lie within the row.
template <int kChunks, typename Term>
__device__ float SumOverThread(int chunks, Term term) {
  float sum = 0;
#pragma unroll
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    // Two short chains finish sooner than one long one.
    float halves[2] = {term(chunk * kElements), term(chunk * kElements + 1)};
#pragma unroll
    for (int i = 2; i < kElements; ++i)
      halves[i % 2] += term(chunk * kElements + i);
    if (chunk < chunks) sum += halves[0] + halves[1];
  }
  return sum;
}

template <int kChunks, typename Term>
__device__ float SumOverRow(int chunks, float (&shared)[kWarpSize], Term term) {
  const float sum = SumOverThread<kChunks>(chunks, term);
  if (blockDim.x == kWarpSize) return CombineLanes(sum, kWarpSize, SumOf());
  return CombineRow(sum, shared, SumOf());
}

template <DataType kType, Fp32Operands kWide, int kChunks, bool kManyRows>
__global__ void __launch_bounds__(Params::kMaxThreads,
                                  !kManyRows                     ? 1
                                  : kWide == Fp32Operands::kNone ? 4
                                                                 : 3)
    NormalizeResidual(const std::byte* first, const std::byte* second,
                      const std::byte* bias, const std::byte* scale,
                      const std::byte* shift, std::byte* sum, std::byte* output,
                      const __grid_constant__ Params params) {
  using Row = Share<kType, kChunks>;
  using Floats = Share<DataType::kFloat32, kChunks>;
  using Constant =
      std::conditional_t<kWide >= Fp32Operands::kConstants, Floats, Row>;
  using First = std::conditional_t<kWide >= Fp32Operands::kFirst, Floats, Row>;
  using Second =
      std::conditional_t<kWide >= Fp32Operands::kSecondAndSum, Floats, Row>;
  __shared__ float sums[kWarpSize];
  __shared__ float squares[kWarpSize];
  // The rows that the last kernel wrote last are still in the L2 cache, and the
  // next kernel starts with the first ones.
  const int64_t row =
      kManyRows ? params.row_count - 1 - RowIndex() : RowIndex();
  int chunks = 0;
#pragma unroll
  for (int i = 0; i < kChunks; ++i) {
    chunks +=
        (kManyRows ? row >= 0 : row < params.row_count) &&
        static_cast<int>(threadIdx.x + i * blockDim.x) < params.row_chunks;
  }
  const auto chunks_of = [&](const Params::Rows& rows) {
    return rows.present ? chunks : 0;
  };
  ReleaseSuccessor();
  Constant biases;
  Constant scales;
  Constant shifts;
  const auto load = [&](Constant& to, const std::byte* from,
                        const Params::Rows& rows, float otherwise) {
    to.Load(from + Constant::Start(rows, 0), chunks_of(rows), otherwise);
  };
  const auto settled = [](auto value) {
    return kManyRows ? value : Settled(value);
  };
  if (!kManyRows) {
    load(biases, bias, params.bias, 0);
    load(scales, scale, params.scale, 1);
    load(shifts, shift, params.shift, 0);
  }
  first = settled(first + First::Start(params.first, row));
  second = settled(second + Second::Start(params.second, row));
  sum += Second::Start(params.sum, row);
  output = settled(output + Row::Start(params.output, row));
  constexpr bool kChecks =
      kWide != Fp32Operands::kNone && kType == DataType::kFloat16;
  int32_t* const overflow = kChecks ? settled(params.overflow) : nullptr;
  int32_t* const sum_overflow =
      kChecks ? settled(params.sum_overflow) : nullptr;
  AwaitEarlierWork();

  First firsts;
  Second seconds;
  firsts.Load(first, chunks, 0);
  seconds.Load(second, chunks_of(params.second), 0);
  // Keeps the loads ahead of the first use of any.
  __syncwarp();
  float x[kChunks * kElements];
  const auto update = [&x](auto function) {
#pragma unroll
    for (int i = 0; i < kChunks * kElements; ++i) x[i] = function(i);
  };
  if (kManyRows) {
    update([&](int i) { return firsts[i]; });
    if (params.second.present) update([&](int i) { return x[i] + seconds[i]; });
    if (params.bias.present) {
      load(biases, bias, params.bias, 0);
      update([&](int i) { return x[i] + biases[i]; });
    }
  } else {
    update([&](int i) { return biases[i] + firsts[i] + seconds[i]; });
  }
  if (params.sum.present) {
    Second::Store(x, sum, chunks);
    CheckOverflow(x, sum_overflow);
  }

  const auto mean_of = [&](float(&shared)[kWarpSize], auto term) {
    return SumOverRow<kChunks>(chunks, shared, term) * params.inverse_width;
  };
  const auto value = [&](int i) { return x[i]; };
  const auto square = [&](int i) { return x[i] * x[i]; };
  float variance = 0;
  if (!kManyRows && params.subtract_mean && blockDim.x == kWarpSize) {
    // Both sums share one round of shuffles. They are taken from the mean of
    // four elements, which is within 16 deviations of the row's, so that the
    // variance loses at most 8 of its 24 bits.
    const float pivot =
        __shfl_sync(kAllLanes, (x[0] + x[1]) + (x[2] + x[3]), 0) / 4;
    update([&](int i) { return x[i] - pivot; });
    float mean = SumOverThread<kChunks>(chunks, value);
    variance = SumOverThread<kChunks>(chunks, square);
#pragma unroll
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      mean += __shfl_xor_sync(kAllLanes, mean, distance);
      variance += __shfl_xor_sync(kAllLanes, variance, distance);
    }
    mean *= params.inverse_width;
    variance = fmaf(variance, params.inverse_width, -mean * mean);
    update([&](int i) { return x[i] - mean; });
  } else {
    if (params.subtract_mean) {
      const float mean = mean_of(sums, value);
      update([&](int i) { return x[i] - mean; });
    }
    variance = mean_of(squares, square);
  }
  const float factor = rsqrtf(variance + params.epsilon);
  if (kManyRows) {
    load(scales, scale, params.scale, 1);
    update([&](int i) { return x[i] * factor * scales[i]; });
    if (params.shift.present) {
      load(shifts, shift, params.shift, 0);
      update([&](int i) { return x[i] + shifts[i]; });
    }
  } else {
    update([&](int i) { return fmaf(x[i] * factor, scales[i], shifts[i]); });
  }
  Row::Store(x, output, chunks);
  if (overflow != nullptr) {
    update([&](int i) { return i / kElements < chunks ? x[i] : 0; });
    CheckOverflow(x, overflow);
  }
}

template <DataType kType, Fp32Operands kWide>
ResidualNormKernel KernelOf(int thread_chunks, bool many_rows) {
  if (many_rows) {
    return thread_chunks == 3 ? NormalizeResidual<kType, kWide, 3, true>
                              : NormalizeResidual<kType, kWide, 4, true>;
  }
  constexpr ResidualNormKernel kKernels[Params::kMaxThreadChunks] = {
      NormalizeResidual<kType, kWide, 1, false>,
      NormalizeResidual<kType, kWide, 2, false>,
      NormalizeResidual<kType, kWide, 3, false>,
      NormalizeResidual<kType, kWide, 4, false>};
  return kKernels[thread_chunks - 1];
}

template <DataType kType>
ResidualNormKernel KernelOf(Fp32Operands wide, int thread_chunks,
                            bool many_rows) {
  using enum Fp32Operands;
  if (wide == kNone) return KernelOf<kType, kNone>(thread_chunks, many_rows);
  if (wide == kConstants)
    return KernelOf<kType, kConstants>(thread_chunks, many_rows);
  return wide == kFirst
             ? KernelOf<kType, kFirst>(thread_chunks, many_rows)
             : KernelOf<kType, kSecondAndSum>(thread_chunks, many_rows);
}

}  // namespace

ResidualNormKernel ResidualNormKernelFor(DataType type, Fp32Operands wide,
                                         int thread_chunks, bool many_rows) {
  return type == DataType::kFloat16
             ? KernelOf<DataType::kFloat16>(wide, thread_chunks, many_rows)
             : KernelOf<DataType::kBFloat16>(wide, thread_chunks, many_rows);
}

}  // namespace graphlease::kernels
