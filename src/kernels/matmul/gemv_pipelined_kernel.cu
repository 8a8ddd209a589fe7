// As in gemv_kernel.cu, the weights are the instruction's A and the rows its B.
// So with g = lane / 4 and t = lane % 4, a lane gets column g of each half of a
// tile, for rows 2t and 2t + 1 of every eight.

#include "src/kernels/matmul/gemv_pipelined_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/mma.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/matmul/gemv_activation.cuh"
#include "src/kernels/matmul/gemv_pipelined_rows.cuh"
#include "src/kernels/matmul/gemv_pipelined_weights.cuh"

namespace graphlease::kernels {
namespace {

using Params = PipelinedGemvParams;

// The lane's two columns of a tile in one of its rows, from their sums to the
// output.
class ColumnPair {
 public:
  // `turn` counts the lane's rows. Reads only constants.
  __device__ ColumnPair(const Params& params, int tile, int turn,
                        const std::byte* bias, const std::byte* residual,
                        std::byte* output)
      : ColumnPair(Position(params, tile, turn), bias, residual, output) {}

  __device__ void LoadResidual() {
    for (int i = 0; i < 2; ++i) residual_bits_[i] = residual_[i].LoadBits();
  }

  __device__ void Finish(const RowProductParams& product, float2 sums) const {
    float x[] = {sums.x, sums.y};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      x[i] = product.alpha * x[i] +
             (FloatFromBits(bias_bits_[i], product.bias.type) +
              FloatFromBits(residual_bits_[i], product.residual.type));
    }
    if (product.activation != Activation::kNone) {
      x[0] = Activate(product.activation, x[0]);
      if (!product.gated) x[1] = Activate(product.activation, x[1]);
    }
    if (product.gated) x[0] *= x[1];
#pragma unroll
    for (int i = 0; i < 2; ++i) output_[i].Store(x[i]);
#pragma unroll
    for (int i = 0; i < 2; ++i)
      CheckOverflow(output_[i].exists() ? x[i] : 0, product.overflow);
  }

 private:
  struct Position {
    __device__ Position(const Params& params, int tile, int turn)
        : params(params),
          in_group(turn / 2 * 8 + threadIdx.x % 4 * 2 + turn % 2),
          row(blockIdx.y * params.group_rows + in_group),
          first(tile * params.tile_step + threadIdx.x % kWarpSize / 4) {}

    // The element `later` columns on, which belongs to that half of the tile.
    __device__ FloatPlace In(const std::byte* buffer,
                             const RowProductParams::Operand& operand, int half,
                             int later, bool wanted = true) const {
      const RowProductParams& product = params.product;
      const bool has_column = product.gated
                                  ? first < product.pairs
                                  : first + 8 * half < product.columns;
      return {buffer + operand.start + row * operand.row_stride +
                  (first + later) * FloatBytes(operand.type),
              operand.type,
              wanted && operand.present && has_column &&
                  in_group < params.group_rows && row < product.m};
    }

    const Params& params;
    const int in_group;
    const int row;
    const int first;
  };

  __device__ ColumnPair(const Position& at, const std::byte* bias,
                        const std::byte* residual, std::byte* output)
      : residual_{at.In(residual, at.params.product.residual, 0,
                        at.params.starts[0]),
                  at.In(residual, at.params.product.residual, 1,
                        at.params.starts[1])},
        output_{at.In(output, at.params.product.output, 0, 0),
                at.In(output, at.params.product.output, 1, 8,
                      !at.params.product.gated)} {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      bias_bits_[i] =
          at.In(bias, at.params.product.bias, i, at.params.starts[i])
              .LoadBits();
    }
  }

  FloatPlace residual_[2];
  FloatPlace output_[2];
  uint32_t bias_bits_[2];
  uint32_t residual_bits_[2];
};

// Where the lane's sums for a turn lie, in each warp of a team.
class TeamSums {
 public:
  __device__ TeamSums(const Params& params, std::byte* shared)
      : params_(params),
        own_(shared + Params::kNormSumsBytes + threadIdx.x * sizeof(float2)) {}

  __device__ void Store(int turn, float2 sums) const {
    At<float2>(own_ + turn * Params::kRowSumsBytes) = sums;
  }

  __device__ float2 Total(int turn) const {
    const float2* const parts =
        &At<float2>(own_ + turn * Params::kRowSumsBytes) -
        SlicePosition::Member(params_) * kWarpSize;
    float2 total = parts[0];
#pragma unroll
    for (int i = 1; i < Params::kWarps; ++i) {
      const float2 part =
          i >> params_.team_shift == 0 ? parts[i * kWarpSize] : float2{};
      total = {total.x + part.x, total.y + part.y};
    }
    return total;
  }

  __device__ void Synchronize() const {
    if (params_.team_shift > 0) __syncthreads();
  }

 private:
  const Params& params_;
  std::byte* const own_;
};

// A block has up to 8 * kOctets rows.
template <MmaMode kMode, bool kPacked, int kOctets>
__global__ void __launch_bounds__(Params::kWarps* kWarpSize, 2)
    MultiplyRowsPipelined(const std::byte* a, const std::byte* scale,
                          const std::byte* shift, const std::byte* b,
                          const std::byte* b_scales, const std::byte* b_zeros,
                          const std::byte* bias, const std::byte* residual,
                          std::byte* output,
                          const __grid_constant__ Params params) {
  using Pipeline = WeightPipeline<kMode, kPacked>;
  extern __shared__ __align__(128) std::byte shared[];
  const RowProductParams& product = params.product;
  if (params.early == 1) ReleaseSuccessor();
  const RowStager<ElementTypeOf(kMode), kPacked> stager(params, a, shared);
  stager.Prepare(scale, shift);
  Pipeline pipeline(params, b, b_scales, b_zeros, shared);
  if (params.early == 2) ReleaseSuccessor();
  const TeamSums team_sums(params, shared);
  const int team = 1 << params.team_shift;
  const int member = SlicePosition::Member(params);
  // The members of a team take turns at a lane's rows.
  const int turns = params.group_rows == 1 ? 1 : 2 * kOctets;
  // A lane without a row repeats the last, and its sums are dropped.
  int row_starts[kOctets];
#pragma unroll
  for (int i = 0; i < kOctets; ++i) {
    row_starts[i] =
        product.rows_start + Pipeline::BytesIntoSlice() +
        min(8 * i + Pipeline::RowOfLane(), params.group_rows - 1) *
            product.rows_pitch;
  }
  SlicePosition at = SlicePosition::First(params);
  ColumnPair pair(params, at.tile, member, bias, residual, output);
  AwaitPredecessorFirst();

  // All warps make the same rounds and panels, since those have barriers.
  for (int first_tile = blockIdx.x;;) {
    pair.LoadResidual();
    float sums[kOctets][2][4] = {};
#pragma unroll 1
    for (int begin = 0; begin < params.slices; begin += params.panel_slices) {
      const int end = min(begin + params.panel_slices, params.slices);
      const bool is_first = first_tile == blockIdx.x && begin == 0;
      if (is_first || params.panel_slices < params.slices) {
        if (!is_first) __syncthreads();
        stager.Stage(begin, end);
      }
      if (at.tile >= params.tiles) continue;
#pragma unroll 1
      for (; at.slice < end; at.slice += team) {
        const std::byte* rows[kOctets];
#pragma unroll
        for (int i = 0; i < kOctets; ++i) {
          rows[i] = shared + row_starts[i] +
                    (at.slice - begin) * 2 * Params::SliceLength(kPacked);
        }
        pipeline.Accumulate(at, rows, sums);
      }
    }
#pragma unroll
    for (int turn = 0; turn < 2 * kOctets; ++turn) {
      const auto& [even, odd] = sums[turn / 2];
      const int i = turn % 2;
      if (turn < turns)
        team_sums.Store(turn, {even[i] + odd[i], even[i + 2] + odd[i + 2]});
    }
    team_sums.Synchronize();
#pragma unroll 1
    for (int turn = member; turn < turns;) {
      pair.Finish(product, team_sums.Total(turn));
      turn += team;
      if (turn >= turns) break;
      pair = ColumnPair(params, at.tile, turn, bias, residual, output);
      pair.LoadResidual();
    }
    first_tile += SlicePosition::TilesInRound(params);
    if (first_tile >= params.tiles) return;
    at = {at.tile + SlicePosition::TilesInRound(params), member};
    pair = ColumnPair(params, at.tile, member, bias, residual, output);
    team_sums.Synchronize();
  }
}

template <MmaMode kMode, bool kPacked>
PipelinedGemvKernel KernelFor(int group_rows) {
  return group_rows <= 8 ? MultiplyRowsPipelined<kMode, kPacked, 1>
                         : MultiplyRowsPipelined<kMode, kPacked, 2>;
}

template <MmaMode kMode>
PipelinedGemvKernel KernelFor(bool packed, int group_rows) {
  return packed ? KernelFor<kMode, true>(group_rows)
                : KernelFor<kMode, false>(group_rows);
}

}  // namespace

PipelinedGemvKernel PipelinedGemvKernelFor(DataType type, bool packed,
                                           int group_rows) {
  return type == DataType::kFloat16
             ? KernelFor<MmaMode::kFloat16>(packed, group_rows)
             : KernelFor<MmaMode::kBFloat16>(packed, group_rows);
}

}  // namespace graphlease::kernels
