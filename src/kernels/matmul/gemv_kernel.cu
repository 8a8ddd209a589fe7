// The matrix is the instruction's A, a pair of columns in its rows g and g + 8,
// and the few rows are its B. A dot product may take k in any order, so both go
// from memory straight to the registers that it reads. A block has its first
// tile there before the preceding kernel ends.

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/settled.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/matmul/gemv_activation.cuh"
#include "src/kernels/matmul/gemv_kernel.h"
#include "src/kernels/matmul/gemv_norm.cuh"
#include "src/kernels/matmul/packing.cuh"

namespace graphlease::kernels {
namespace {

using Params = RowProductParams;
constexpr int kTilePairs = Params::kTilePairs;
constexpr int kRowSumsBytes = 2 * kTilePairs * Params::kSumsBytes;

// A warp's share of one round along k: for each step, a chunk of each row and
// of both columns of each pair.
template <MmaMode kMode, WeightAccess kAccess>
class WarpShare {
 public:
  __device__ WarpShare(const Params& params, const std::byte* a,
                       const std::byte* b, const std::byte* scales,
                       const std::byte* zeros, const std::byte* shared)
      : params_(params),
        group_(threadIdx.x % kWarpSize / 4),
        first_(threadIdx.x / kWarpSize * kSteps * kStep +
               threadIdx.x % 4 * kRun * kElements),
        b_(b + params.b.start),
        scales_(scales),
        zeros_(zeros),
        row_(Early(a + params.a.start + group_ * params.a.row_stride +
                   first_ * kBytes)),
        staged_row_(shared + params.rows_start + group_ * params.rows_pitch +
                    first_ * kBytes),
        row_left_(Early(group_ < params.m ? params.k - first_ : 0)) {}

  __device__ static int RoundLength() {
    return blockDim.x / kWarpSize * kSteps * kStep;
  }

  __device__ void LoadWeights(int tile, int round_start) {
    const int pair = tile * kTilePairs + group_;
    const int at = round_start + first_;
    const int64_t stride =
        kAccess == WeightAccess::kDownColumns ? kBytes : params_.b.row_stride;
#pragma unroll
    for (int i = 0; i < (kAccess == WeightAccess::kAlongRows ? 1 : 2); ++i) {
      const int column = pair * params_.pair_step + params_.pair_starts[i];
      const std::byte* address =
          b_ + column * params_.b_column_stride + at * stride;
      int left =
          pair < params_.pairs && column < params_.columns ? params_.k - at : 0;
      if constexpr (kIsPacked) {
#pragma unroll
        for (int step = 0; step < kSteps; step += kRun) {
          pieces_[step / kRun][i].Load(
              params_.packing, b_ + column * params_.b_column_stride, scales_,
              zeros_, column, at + OffsetOf(step), OffsetOf(step) < left);
        }
      } else {
#pragma unroll
        for (Chunk(&chunks)[2] : weights_) {
          if constexpr (kAccess == WeightAccess::kAlongRows) {
            LoadPairs(address, stride, left > 0, chunks);
          } else if constexpr (kAccess == WeightAccess::kDownColumns) {
            chunks[i] = LoadChunk(address, left > 0);
          } else {
            chunks[i] = GatherChunk<kBytes>(address, stride, left);
          }
          address += kStep * stride;
          left -= kStep;
        }
      }
    }
  }

  // Comes between LoadWeights() and Accumulate().
  __device__ void Unpack() {
    if constexpr (kIsPacked) {
#pragma unroll
      for (int i = 0; i < 2 * kSteps / kRun; ++i) {
        Chunk chunks[kRun];
        pieces_[i / 2][i % 2].Unpack(params_.packing, chunks);
#pragma unroll
        for (int j = 0; j < 4 * kRun; ++j)
          weights_[i / 2 * kRun + j / 4][i % 2][j % 4] =
              Early(chunks[j / 4][j % 4]);
      }
    }
  }

  template <bool kStaged>
  __device__ void Accumulate(int round_start, float (&sums)[2][4]) const {
    Chunk rows[kSteps];
#pragma unroll
    for (int step = 0; step < kSteps; ++step)
      rows[step] = LoadRow<kStaged>(round_start + OffsetOf(step));
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const auto& [low, high] = weights_[step];
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        Multiply<kMode>({low[i], high[i], low[i + 1], high[i + 1]},
                        rows[step][i], rows[step][i + 1], sums[i / 2]);
      }
    }
  }

 private:
  static constexpr int kBytes = SizeOf(ElementTypeOf(kMode));
  static constexpr int kElements = kChunkBytes / kBytes;
  static constexpr int kStep = Params::kStepBytes / kBytes;
  static constexpr int kSteps = Params::kShareBytes / Params::kStepBytes;
  using Piece = PackedPiece<ElementTypeOf(kMode)>;
  static constexpr bool kIsPacked = kAccess == WeightAccess::kPacked;
  // How many of a thread's chunks are neighbours along k.
  static constexpr int kRun = kIsPacked ? Piece::kChunks : 1;

  // Along k, from the thread's first chunk.
  __device__ static constexpr int OffsetOf(int step) {
    return step / kRun * kRun * kStep + step % kRun * kElements;
  }

  __device__ static void LoadPairs(const std::byte* address, int64_t stride,
                                   bool wanted, Chunk (&pair)[2]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kBytes == 4) {
        const uint2 both = wanted ? At<uint2>(address + i * stride) : uint2{};
        pair[0][i] = both.x;
        pair[1][i] = both.y;
      } else {
        const std::byte* even = address + 2 * i * stride;
        const uint32_t upper = wanted ? At<uint32_t>(even) : 0;
        const uint32_t lower = wanted ? At<uint32_t>(even + stride) : 0;
        pair[0][i] = LowHalves(upper, lower);
        pair[1][i] = HighHalves(upper, lower);
      }
    }
  }

  template <bool kStaged>
  __device__ Chunk LoadRow(int later) const {
    if (kStaged) {
      return later < row_left_ ? staged_row_.Load<Chunk>(later * kBytes)
                               : Chunk{};
    }
    const std::byte* address = row_ + later * kBytes;
    return kAccess == WeightAccess::kElements
               ? GatherChunk<kBytes>(address, kBytes, row_left_ - later)
               : LoadChunk(address, later < row_left_);
  }

  const Params& params_;
  const int group_;
  // Where along k the thread's first chunk lies.
  const int first_;
  const std::byte* const b_;
  const std::byte* const scales_;
  const std::byte* const zeros_;
  const std::byte* const row_;
  const SharedPlace staged_row_;
  const int row_left_;
  Chunk weights_[kSteps][2];
  Piece pieces_[kSteps / kRun][2];
};

// One element of a tile, from the warps' sums to the output. Neighbouring
// threads have the two columns of a pair.
class Finisher {
 public:
  // Reads only constants.
  __device__ Finisher(const Params& params, int tile, const std::byte* bias,
                      const std::byte* residual, std::byte* output,
                      const std::byte* sums)
      : Finisher(params, ElementOf(params, tile), bias, residual, output,
                 sums) {}

  __device__ void LoadResidual() { residual_bits_ = residual_.LoadBits(); }

  // The whole block calls it, with the accumulators of each warp.
  __device__ void Finish(const float (&sums)[2][4]) const {
    const float addend = bias_ + residual_.FromBits(residual_bits_);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i % 2 < rows_left_) {
        own_sums_.Store(sums[0][i] + sums[1][i],
                        i % 2 * kRowSumsBytes + i / 2 * Params::kSumsBytes);
      }
    }
    __syncthreads();
    if (!has_sums_) return;
    const float sum = alpha_ * AddWarpSums(element_sums_) + addend;
    float result = sum;
    if (activation_ != Activation::kNone || gated_) {
      const float other = __shfl_xor_sync(kAllLanes, sum, 1);
      if (activation_ != Activation::kNone) result = Activate(activation_, sum);
      if (gated_) result *= other;
    }
    output_.Store(result);
    CheckOverflow(result, overflow_);
  }

 private:
  struct Element {
    __device__ FloatPlace In(const std::byte* buffer,
                             const Params::Operand& operand, int64_t at,
                             bool wanted = true) const {
      return {buffer + operand.start + row * operand.row_stride +
                  at * FloatBytes(operand.type),
              operand.type, exists && operand.present && wanted};
    }

    int row;
    int pair;
    int column;
    bool exists;
  };

  __device__ static Element ElementOf(const Params& params, int tile) {
    const int row = threadIdx.x / (2 * kTilePairs);
    const int pair = tile * kTilePairs + threadIdx.x / 2 % kTilePairs;
    const int column =
        pair * params.pair_step +
        (threadIdx.x % 2 == 0 ? params.pair_starts[0] : params.pair_starts[1]);
    return {row, pair, column,
            row < params.m && pair < params.pairs && column < params.columns};
  }

  __device__ Finisher(const Params& params, Element element,
                      const std::byte* bias, const std::byte* residual,
                      std::byte* output, const std::byte* sums)
      : residual_(element.In(residual, params.residual, element.column)),
        output_(element.In(output, params.output,
                           params.gated ? element.pair : element.column,
                           !params.gated || threadIdx.x % 2 == 0)),
        own_sums_(sums + threadIdx.x % 4 * 2 * kRowSumsBytes +
                  threadIdx.x % kWarpSize / 4 * 2 * Params::kSumsBytes +
                  threadIdx.x / kWarpSize * sizeof(float)),
        element_sums_(sums + threadIdx.x * Params::kSumsBytes),
        rows_left_(Early<int>(params.m - threadIdx.x % 4 * 2)),
        has_sums_(Early<uint32_t>(WarpNumber() * 2 < params.m)),
        alpha_(Early(params.alpha)),
        activation_(Early(params.activation)),
        gated_(Early<uint32_t>(params.gated)),
        overflow_(Settled(output_.exists() ? params.overflow : nullptr)) {
    const FloatPlace place = element.In(bias, params.bias, element.column);
    bias_ = place.FromBits(place.LoadBits());
  }

  const FloatPlace residual_;
  const FloatPlace output_;
  const SharedPlace own_sums_;
  const SharedPlace element_sums_;
  // From the first of the two rows that the thread has accumulators for.
  const int rows_left_;
  const uint32_t has_sums_;
  const float alpha_;
  const Activation activation_;
  const uint32_t gated_;
  int32_t* const overflow_;
  float bias_;
  uint32_t residual_bits_;
};

// A higher limit means fewer registers, which leaves room for the next kernels'
// blocks to start.
constexpr int ThreadLimit(WeightAccess access, bool loops) {
  return (access == WeightAccess::kPacked && !loops ? 24 : Params::kMaxWarps) * kWarpSize;
}

template <MmaMode kMode, WeightAccess kAccess, bool kLoops>
__global__ void __launch_bounds__(ThreadLimit(kAccess, kLoops))
    MultiplyRows(const std::byte* a, const std::byte* scale,
                 const std::byte* shift, const std::byte* b,
                 const std::byte* b_scales, const std::byte* b_zeros,
                 const std::byte* bias, const std::byte* residual,
                 std::byte* output, const __grid_constant__ Params params) {
  extern __shared__ __align__(16) std::byte shared[];
  __shared__ RowSums row_sums;
  ReleaseSuccessor();
  WarpShare<kMode, kAccess> share(params, a, b, b_scales, b_zeros, shared);
  share.LoadWeights(blockIdx.x, 0);
  for (int i = threadIdx.x * sizeof(Quad);
       i < (kLoops ? 2 : 1) * params.sums_bytes; i += blockDim.x * sizeof(Quad))
    At<Quad>(shared + i) = {};
  const RowNormalizer<ElementTypeOf(kMode), kAccess != WeightAccess::kElements,
                      kLoops>
      normalizer(params, a, scale, shift, shared, row_sums);
  __syncthreads();

  if constexpr (!kLoops) {
    Finisher finisher(params, blockIdx.x, bias, residual, output, shared);
    share.Unpack();
    float sums[2][4] = {};
    Quad normalized = {};
    if (params.normalizes) {
      AwaitEarlierWork();
      finisher.LoadResidual();
      normalized = normalizer.Run();
      share.template Accumulate<true>(0, sums);
    } else {
      AwaitEarlierWork();
      finisher.LoadResidual();
      share.template Accumulate<false>(0, sums);
    }
    finisher.Finish(sums);
    normalizer.Check(normalized);
  } else {
    AwaitEarlierWork();
    if (params.normalizes) normalizer.Run();
    int sums_start = 0;
#pragma unroll 1
    for (int tile = blockIdx.x; tile * kTilePairs < params.pairs;
         tile += gridDim.x) {
      Finisher finisher(params, tile, bias, residual, output,
                        shared + sums_start);
      finisher.LoadResidual();
      float sums[2][4] = {};
#pragma unroll 1
      for (int start = 0; start < params.k;) {
        share.Unpack();
        if (params.normalizes) {
          share.template Accumulate<true>(start, sums);
        } else {
          share.template Accumulate<false>(start, sums);
        }
        start += share.RoundLength();
        const bool goes_on = start < params.k;
        share.LoadWeights(goes_on ? tile : tile + gridDim.x,
                          goes_on ? start : 0);
      }
      finisher.Finish(sums);
      // The other warps go on to the next tile meanwhile.
      sums_start = params.sums_bytes - sums_start;
    }
  }
}

template <MmaMode kMode>
RowProductKernel KernelFor(WeightAccess access, bool loops) {
  using enum WeightAccess;
  if (access == kElements) return MultiplyRows<kMode, kElements, true>;
  if (access == kPacked) {
    return loops ? MultiplyRows<kMode, kPacked, true>
                 : MultiplyRows<kMode, kPacked, false>;
  }
  if (access == kAlongRows) {
    return loops ? MultiplyRows<kMode, kAlongRows, true>
                 : MultiplyRows<kMode, kAlongRows, false>;
  }
  return loops ? MultiplyRows<kMode, kDownColumns, true>
               : MultiplyRows<kMode, kDownColumns, false>;
}

}  // namespace

RowProductKernel RowProductKernelFor(DataType type, WeightAccess access,
                                     bool loops) {
  using enum MmaMode;
  if (type == DataType::kFloat16) return KernelFor<kFloat16>(access, loops);
  if (type == DataType::kBFloat16) return KernelFor<kBFloat16>(access, loops);
  return KernelFor<kSplitTf32>(access, loops);
}

}  // namespace graphlease::kernels
