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
#include "src/kernels/device/settled.cuh"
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
             (bias_[i] + residual_[i].FromBits(residual_bits_[i]));
    }
    if (product.activation != Activation::kNone) {
      x[0] = Activate(product.activation, x[0]);
      if (!product.gated) x[1] = Activate(product.activation, x[1]);
    }
    if (product.gated) x[0] *= x[1];
#pragma unroll
    for (int i = 0; i < 2; ++i) output_[i].Store(x[i]);
    if (product.overflow == nullptr) return;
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
      const FloatPlace place =
          at.In(bias, at.params.product.bias, i, at.params.starts[i]);
      bias_[i] = place.FromBits(place.LoadBits());
    }
  }

  FloatPlace residual_[2];
  FloatPlace output_[2];
  float bias_[2];
  uint32_t residual_bits_[2] = {};
};

// Where the lane's sums for a turn lie, in each warp of a team.
template <int kWarps>
class TeamSums {
 public:
  __device__ TeamSums(std::byte* shared, int team, int member)
      : own_(Settled(SharedPlace(shared + Params::kSumsStart +
                                 threadIdx.x * sizeof(float2)))),
        team_(team),
        member_(member) {}

  __device__ void Store(int turn, float2 sums) const {
    own_.Store(sums, turn * kWarps * kWarpBytes);
  }

  __device__ float2 Total(int turn) const {
    float parts[2][kWarps];
#pragma unroll
    for (int i = 0; i < kWarps; ++i) {
      const auto part = own_.Load<float2>(
          (turn * kWarps - member_ + (i & (team_ - 1))) * kWarpBytes);
      parts[0][i] = part.x;
      parts[1][i] = part.y;
    }
    return {SumOfFirst(parts[0], team_), SumOfFirst(parts[1], team_)};
  }

  __device__ void Synchronize() const {
    if (team_ > 1) __syncthreads();
  }

 private:
  static constexpr int kWarpBytes = kWarpSize * sizeof(float2);

  const SharedPlace own_;
  const int team_;
  const int member_;
};

// With eight warps, it leaves registers for any kernel of flash decoding but
// one that loops in registers.
constexpr int ThreadLimit(int rows) { return rows > 8 ? 512 : 640; }

// A block has up to kRows rows.
template <MmaMode kMode, bool kPacked, int kRows>
__global__ void __launch_bounds__(ThreadLimit(kRows))
    MultiplyRowsPipelined(const std::byte* a, const std::byte* scale,
                          const std::byte* shift, const std::byte* b,
                          const std::byte* b_scales, const std::byte* b_zeros,
                          const std::byte* bias, const std::byte* residual,
                          std::byte* output,
                          const __grid_constant__ Params params) {
  using Pipeline = WeightPipeline<kMode, kPacked, kRows>;
  constexpr int kWarps = Params::WarpsFor(kRows);
  extern __shared__ __align__(128) std::byte shared[];
  const RowProductParams& product = params.product;
  ReleaseSuccessor();
  // From the shuffle, the compiler knows that its lanes branch together.
  const int warp = __shfl_sync(kAllLanes, WarpNumber(), 0);
  const int team = 1 << params.team_shift;
  const int member = warp & (team - 1);
  const int begin = blockIdx.z * params.split_slices;
  const int end = min(begin + params.split_slices, params.slices);
  // Neighbouring tiles go to different blocks, which evens out their loads.
  const int tile_stride = (kWarps >> params.team_shift) * gridDim.x;
  int tile = (warp >> params.team_shift) * gridDim.x + blockIdx.x;
  Pipeline pipeline(
      params,
      {b, b_scales, b_zeros,
       shared + params.stages_start + warp * params.stages * params.stage_bytes,
       tile, tile_stride, begin + member, end},
      shared);
  const TeamSums<kWarps> team_sums(shared, team, member);
  // The members of a team take turns at a lane's rows.
  const int turns = params.group_rows == 1 ? 1 : 2 * Pipeline::kOctets;
  output += blockIdx.z * product.m * product.output.row_stride;
  ColumnPair pair =
      Settled(ColumnPair(params, tile, member, bias, residual, output));
  // Last, since its loops keep the assembler from moving the wait any earlier.
  const RowStager<ElementTypeOf(kMode), kPacked, kRows> stager(
      params, a, scale, shift, shared, warp, begin, end);
  AwaitEarlierWork();
  stager.Start();
  pair.LoadResidual();
  stager.Finish();

  // All warps make the same rounds, since those have barriers.
  for (int left = params.tiles - blockIdx.x;;) {
    float sums[Pipeline::kOctets][2][4] = {};
    const int own_end = tile < params.tiles ? end : 0;
    const auto accumulate = [&]<bool kPlain>() {
#pragma unroll 1
      for (int slice = begin + member; slice < own_end; slice += team)
        pipeline.template Accumulate<kPlain>(slice, slice - begin, sums);
    };
    if (kPacked && params.is_plain) {
      accumulate.template operator()<true>();
    } else {
      accumulate.template operator()<false>();
    }
    left -= tile_stride;
#pragma unroll
    for (int turn = 0; turn < 2 * Pipeline::kOctets; ++turn) {
      if (turn < turns) team_sums.Store(turn, Pipeline::Total(sums, turn));
    }
    team_sums.Synchronize();
    // Each pair is made ready as soon as the one before it is done.
    for (int turn = member;;) {
      if (turn < turns) pair.Finish(product, team_sums.Total(turn));
      turn += team;
      const bool ends_round = turn >= turns;
      if (ends_round) {
        if (left <= 0) return;
        tile += tile_stride;
        turn = member;
      }
      pair = ColumnPair(params, tile, turn, bias, residual, output);
      pair.LoadResidual();
      if (ends_round) break;
    }
    team_sums.Synchronize();
  }
}

__global__ void AddSplits(const std::byte* sums, const std::byte* bias,
                          const std::byte* residual, std::byte* output,
                          const __grid_constant__ RowProductParams product,
                          int splits) {
  const int64_t at = GlobalThreadIndex();
  const bool exists = at < (product.gated ? product.pairs : product.columns);
  const auto place = [&](const std::byte* buffer,
                         const RowProductParams::Operand& operand,
                         int64_t column) {
    return FloatPlace(buffer + operand.start + blockIdx.y * operand.row_stride +
                          column * FloatBytes(operand.type),
                      operand.type, exists && operand.present);
  };
  const auto total = [&](int64_t column) {
    const FloatPlace addends[] = {place(bias, product.bias, column),
                                  place(residual, product.residual, column)};
    const uint32_t bits[] = {addends[0].LoadBits(), addends[1].LoadBits()};
    const float* const parts = reinterpret_cast<const float*>(sums) +
                               int64_t{blockIdx.y} * product.columns + column;
    const int64_t stride = int64_t{product.m} * product.columns;
    float sum = 0;
    for (int first = 0; first < splits; first += 4) {
      float values[4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        values[i] = __ldcg(parts + min(first + i, splits - 1) * stride);
#pragma unroll
      for (int i = 0; i < 4; ++i) sum += first + i < splits ? values[i] : 0;
    }
    return product.alpha * sum +
           (addends[0].FromBits(bits[0]) + addends[1].FromBits(bits[1]));
  };
  const FloatPlace result = place(output, product.output, at);
  AwaitPredecessor();
  if (!exists) return;
  float x = total(at + product.pair_starts[0]);
  if (product.activation != Activation::kNone)
    x = Activate(product.activation, x);
  if (product.gated) x *= total(at + product.pair_starts[1]);
  result.Store(x);
  CheckOverflow(x, product.overflow);
}

template <MmaMode kMode>
PipelinedGemvKernel KernelFor(bool packed, int group_rows) {
  if (!packed) return MultiplyRowsPipelined<kMode, false, 8>;
  if (group_rows <= Params::kFewRows)
    return MultiplyRowsPipelined<kMode, true, Params::kFewRows>;
  return group_rows <= 8 ? MultiplyRowsPipelined<kMode, true, 8>
                         : MultiplyRowsPipelined<kMode, true, 16>;
}

}  // namespace

PipelinedGemvKernel PipelinedGemvKernelFor(DataType type, bool packed,
                                           int group_rows) {
  return type == DataType::kFloat16
             ? KernelFor<MmaMode::kFloat16>(packed, group_rows)
             : KernelFor<MmaMode::kBFloat16>(packed, group_rows);
}

AddSplitsKernel GetAddSplitsKernel() { return AddSplits; }

}  // namespace graphlease::kernels
