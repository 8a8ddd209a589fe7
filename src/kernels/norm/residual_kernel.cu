#include "src/kernels/norm/residual_kernel.h"

#include <type_traits>
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/norm/share.cuh"

namespace graphlease::kernels {
namespace {

using Params = ResidualNormParams;
constexpr int kElements = kShareChunkElements;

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
  // The rows that the last kernel wrote last are still in the L2 cache, and the
  // next kernel starts with the first ones.
  const int64_t row =
      kManyRows ? params.row_count - 1 - RowIndex() : RowIndex();
  const int chunks = (kManyRows ? row >= 0 : row < params.row_count)
                         ? ChunksWithin<kChunks>(params.row_chunks)
                         : 0;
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

  const float factor = CenterRow<kChunks>(params, chunks, x);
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
