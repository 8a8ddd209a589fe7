// As in gemv_kernel.cu, the weights are the instruction's A, with a pair of
// columns in its rows g and g + 8. A lane loads 32 weights of a column at a
// time, which share a scale.
//
// A warp holds two batches of weights, and loads one while it multiplies the
// other. It has both before the preceding kernel ends.

#include "src/kernels/matmul/gemv_int4_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/matmul/gemv_activation.cuh"
#include "src/kernels/matmul/gemv_int4_rows.cuh"
#include "src/kernels/matmul/int4_unpacker.cuh"

namespace graphlease::kernels {
namespace {

using Params = Int4ProductParams;
constexpr int kStep = Params::kStep;
constexpr int kTilePairs = RowProductParams::kTilePairs;

// Where a lane's weights are.
struct Columns {
  const std::byte* weights[2];
  const std::byte* scales[2];
  const std::byte* zeros[2];
};

// A lane's part of a few steps of one tile. Each method takes where along k
// that part starts, and where the warp's share ends.
template <MmaMode kMode, bool kHasZeros>
class Batch {
 public:
  // As many as leave registers for two blocks on a multiprocessor.
  static constexpr int kSteps = kHasZeros ? 3 : 4;

  __device__ void Load(const Columns& columns, int block_shift, int at,
                       int end) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const uint32_t wanted = at + step * kStep < end;
      const uint32_t block = (at + step * kStep) >> block_shift;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        Chunk& words = words_[step][i];
        // What is not wanted keeps its old integers, with a scale of zero.
        scales_[step][i] = 0;
        asm volatile(
            "{ .reg .pred wanted;\n"
            "  setp.ne.u32 wanted, %7, 0;\n"
            "  @wanted ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0, %1, "
            "%2, %3}, [%5];\n"
            "  @wanted ld.global.nc.u16 %4, [%6]; }"
            : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3]),
              "+r"(scales_[step][i])
            : "l"(columns.weights[i] + uint32_t(at) / 2 + step * kStep / 2),
              "l"(columns.scales[i] + block * 2), "r"(wanted));
        if constexpr (kHasZeros) {
          asm volatile(
              "{ .reg .pred wanted;\n"
              "  setp.ne.u32 wanted, %2, 0;\n"
              "  @wanted ld.global.nc.u8 %0, [%1]; }"
              : "+r"(zeros_[step][i])
              : "l"(columns.zeros[i] + block / 2), "r"(wanted));
        }
      }
    }
  }

  // `row` is the lane's first chunk of its staged row. The whole warp calls it.
  __device__ void Accumulate(const SharedPlace& row, int block_shift, int at,
                             int end, float (&sums)[2][4]) const {
    const int start = at & -kStep;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (start + step * kStep >= end) break;
      const int zero_shift = ((at + step * kStep) >> block_shift & 1) * 4;
      const auto unpacker = [&](int i) {
        return Int4Unpacker<ElementTypeOf(kMode)>(
            scales_[step][i],
            kHasZeros ? zeros_[step][i] >> zero_shift & 15 : 8);
      };
      const auto low = unpacker(0);
      const auto high = unpacker(1);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const Chunk octet =
            row.Load<Chunk>((start + step * kStep) * 2 + j * 4 * kChunkBytes);
        const uint32_t first = words_[step][0][j];
        const uint32_t second = words_[step][1][j];
#pragma unroll
        for (int i = 0; i < 4; i += 2) {
          Multiply<kMode>({low(first, i), high(second, i), low(first, i + 1),
                           high(second, i + 1)},
                          octet[i], octet[i + 1], sums[i / 2]);
        }
      }
    }
  }

 private:
  Chunk words_[kSteps][2] = {};
  uint32_t scales_[kSteps][2];
  uint32_t zeros_[kSteps][2] = {};
};

// A lane's element among two rows of a tile, from the team's sums to the
// output. Neighbouring lanes have the two columns of a pair.
class Element {
 public:
  // Reads only constants.
  __device__ Element(const Params& params, int tile, int first_row,
                     const std::byte* bias, const std::byte* residual,
                     std::byte* output)
      : Element(params.product, PositionOf(params, tile, first_row), bias,
                residual, output) {}

  __device__ void LoadResidual() { residual_bits_ = residual_.LoadBits(); }

  // The whole warp calls it. `sums` are the accumulators of the team's first
  // thread, as a quad, and then of the others.
  __device__ void Finish(const Params& params, const Quad* sums,
                         int first_row) const {
    const RowProductParams& product = params.product;
    const int lane = threadIdx.x % kWarpSize;
    const float* const parts = &sums[lane / 2 % kTilePairs * 4 + first_row / 2]
                                    [lane % 2 * 2 + lane / 16];
    float sum = parts[0];
#pragma unroll
    for (int i = 1; i < Params::kWarps; ++i)
      sum += i >> params.team_shift == 0 ? parts[i * kWarpSize * 4] : 0;
    sum = product.alpha * sum +
          (FloatFromBits(bias_bits_, product.bias.type) +
           FloatFromBits(residual_bits_, product.residual.type));
    const float other = __shfl_xor_sync(kAllLanes, sum, 1);
    if (product.activation != Activation::kNone)
      sum = Activate(product.activation, sum);
    if (product.gated) sum *= other;
    output_.Store(sum);
    if (output_.exists()) CheckOverflow(sum, product.overflow);
  }

 private:
  struct Position {
    __device__ FloatPlace In(const std::byte* buffer,
                             const RowProductParams::Operand& operand, int at,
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

  __device__ static Position PositionOf(const Params& params, int tile,
                                        int first_row) {
    const RowProductParams& product = params.product;
    const int in_group = first_row + threadIdx.x % kWarpSize / 16;
    const int row = blockIdx.y * params.group_rows + in_group;
    const int pair = tile * kTilePairs + threadIdx.x / 2 % kTilePairs;
    const int column = pair * product.pair_step +
                       (threadIdx.x % 2 == 0 ? product.pair_starts[0]
                                             : product.pair_starts[1]);
    return {row, pair, column,
            in_group < params.group_rows && row < product.m &&
                pair < product.pairs && column < product.columns};
  }

  __device__ Element(const RowProductParams& product, Position at,
                     const std::byte* bias, const std::byte* residual,
                     std::byte* output)
      : residual_(at.In(residual, product.residual, at.column)),
        output_(at.In(output, product.output,
                      product.gated ? at.pair : at.column,
                      !product.gated || threadIdx.x % 2 == 0)),
        bias_bits_(at.In(bias, product.bias, at.column).LoadBits()) {}

  FloatPlace residual_;
  FloatPlace output_;
  uint32_t bias_bits_;
  uint32_t residual_bits_;
};

// Columns past the last repeat it.
__device__ Columns ColumnsOf(const RowProductParams& product, int tile,
                             const std::byte* b, const std::byte* scales,
                             const std::byte* zeros) {
  const PackingParams& packing = product.packing;
  const int pair = tile * kTilePairs + threadIdx.x % kWarpSize / 4;
  Columns columns;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const int column = min(pair * product.pair_step + product.pair_starts[i],
                           product.columns - 1);
    columns.weights[i] = b + product.b.start + column * product.b_column_stride;
    columns.scales[i] =
        scales + packing.scales_start + column * packing.scales_stride;
    columns.zeros[i] =
        zeros + packing.zeros_start + column * packing.zeros_stride;
  }
  return columns;
}

template <MmaMode kMode, bool kHasZeros>
__global__ void __launch_bounds__(Params::kWarps* kWarpSize, 2)
    MultiplyRowsByInt4(const std::byte* a, const std::byte* scale,
                       const std::byte* shift, const std::byte* b,
                       const std::byte* b_scales, const std::byte* b_zeros,
                       const std::byte* bias, const std::byte* residual,
                       std::byte* output,
                       const __grid_constant__ Params params) {
  using Weights = Batch<kMode, kHasZeros>;
  constexpr int kBatch = Weights::kSteps * kStep;
  extern __shared__ __align__(16) std::byte shared[];
  const RowProductParams& product = params.product;
  const int block_shift = product.packing.block_shift;
  const int warp = threadIdx.x / kWarpSize;
  const int member = warp & ((1 << params.team_shift) - 1);
  // Neighbouring tiles go to different blocks, which evens out their loads.
  int tile = (warp >> params.team_shift) * gridDim.x + blockIdx.x;
  const int first = member * params.warp_steps * kStep + threadIdx.x % 4 * 32;
  const int end = tile < params.tiles
                      ? min((member + 1) * params.warp_steps * kStep, product.k)
                      : 0;

  Weights early;
  Weights late;
  Columns columns = ColumnsOf(product, tile, b, b_scales, b_zeros);
  early.Load(columns, block_shift, first, end);
  late.Load(columns, block_shift, first + kBatch, end);
  const RowStager<ElementTypeOf(kMode)> stager(params, a, shared);
  stager.Prepare(scale, shift);
  // What the registers cannot hold goes as far as the L2 cache.
#pragma unroll 1
  for (int at = (first & -kStep) + 2 * kBatch + threadIdx.x % 4 * 256; at < end;
       at += 4 * 256) {
    for (const std::byte* column : columns.weights)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(column + at / 2));
  }
  // A lane without a row takes the first, and its sums are dropped.
  const int row = threadIdx.x % kWarpSize / 4;
  const SharedPlace staged(
      shared + product.rows_start + threadIdx.x % 4 * kChunkBytes +
      (row < params.group_rows ? row : 0) * product.rows_pitch);
  Quad* const team_sums =
      reinterpret_cast<Quad*>(shared) + (warp - member) * kWarpSize;
  // The members of a team take turns at pairs of rows.
  Element element(params, tile, 2 * member, bias, residual, output);
  AwaitPredecessorFirst();
  element.LoadResidual();
  stager.Run();

  while (true) {
    const int next_tile = tile + Params::kWarps * gridDim.x;
    float sums[2][4] = {};
#pragma unroll 1
    for (int at = first; (at & -kStep) < end; at += 2 * kBatch) {
      int next = at + 2 * kBatch;
      int next_end = end;
      early.Accumulate(staged, block_shift, at, end, sums);
      if ((next & -kStep) >= end) {
        next = first;
        next_end = next_tile < params.tiles ? end : 0;
        // Hoisted out of the loop, this would spill registers.
        if (next_end > 0)
          columns = ColumnsOf(product, Early(next_tile), b, b_scales, b_zeros);
      }
      if (next_end > 0) early.Load(columns, block_shift, next, end);
      late.Accumulate(staged, block_shift, at + kBatch, end, sums);
      if (next_end > 0) late.Load(columns, block_shift, next + kBatch, end);
    }
    reinterpret_cast<Quad*>(shared)[threadIdx.x] = {
        sums[0][0] + sums[1][0], sums[0][1] + sums[1][1],
        sums[0][2] + sums[1][2], sums[0][3] + sums[1][3]};
    if (params.team_shift > 0) __syncthreads();
    __syncwarp();
    // Each element is made ready as soon as the one before it is done.
    int first_row = 2 * member;
    if (first_row >= params.group_rows) return;
    while (true) {
      element.Finish(params, team_sums, first_row);
      first_row += 2 << params.team_shift;
      const bool ends_tile = first_row >= params.group_rows;
      if (ends_tile) {
        if (next_tile >= params.tiles) return;
        tile = next_tile;
        first_row = 0;
      }
      element = Element(params, tile, first_row, bias, residual, output);
      element.LoadResidual();
      if (ends_tile) break;
    }
    __syncwarp();
  }
}

template <MmaMode kMode>
Int4ProductKernel KernelFor(bool has_zeros) {
  return has_zeros ? MultiplyRowsByInt4<kMode, true>
                   : MultiplyRowsByInt4<kMode, false>;
}

}  // namespace

Int4ProductKernel Int4ProductKernelFor(DataType type, bool has_zeros) {
  return type == DataType::kFloat16 ? KernelFor<MmaMode::kFloat16>(has_zeros)
                                    : KernelFor<MmaMode::kBFloat16>(has_zeros);
}

}  // namespace graphlease::kernels
