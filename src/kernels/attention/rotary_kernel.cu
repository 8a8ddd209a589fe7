#include "src/kernels/attention/rotary_kernel.h"
#include "src/kernels/device/access.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

// Its bits are loaded first, so that several loads are in flight.
template <int kRun>
class Run {
 public:
  __device__ Run(const std::byte* from, DataType type) : type_(type) {
    if constexpr (kRun == 1) {
      chunks_[0][0] = LoadFloatBits(from, type);
    } else {
      chunks_[0] = At<Chunk>(from);
      if (type == DataType::kFloat32) chunks_[1] = At<Chunk>(from + 16);
    }
  }

  __device__ void Unpack(float (&values)[kRun]) const {
    const auto unpack = [&](DataType type) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        values[i] = FloatFromBits(type == DataType::kFloat32
                                      ? chunks_[i / 4][i % 4]
                                      : chunks_[0][i / 2] >> i % 2 * 16,
                                  type);
      }
    };
    if (type_ == DataType::kFloat16) {
      unpack(DataType::kFloat16);
    } else if (type_ == DataType::kBFloat16) {
      unpack(DataType::kBFloat16);
    } else {
      unpack(DataType::kFloat32);
    }
  }

 private:
  using Chunk = Packed<uint32_t, 4>;

  Chunk chunks_[2] = {};
  const DataType type_;
};

template <int kRun>
__device__ void StoreRun(std::byte* to, DataType type,
                         const float (&x)[kRun]) {
  if constexpr (kRun == 1) {
    StoreFloat(to, type, x[0]);
  } else if (type == DataType::kFloat32) {
    At<Quad>(to) = {x[0], x[1], x[2], x[3]};
    At<Quad>(to + sizeof(Quad)) = {x[4], x[5], x[6], x[7]};
  } else {
    At<uint4>(to) = {PackPair(x[0], x[1], type), PackPair(x[2], x[3], type),
                     PackPair(x[4], x[5], type), PackPair(x[6], x[7], type)};
  }
}

// `cos` and `sin` point at the first of the thread's pairs.
template <int kRun>
__device__ void Turn(const RotaryParams& params, const std::byte* cos,
                     const std::byte* sin, float (&runs)[2][kRun]) {
  const Run<kRun> bits[] = {{cos, params.angle_type},
                            {cos + params.cos.head, params.angle_type},
                            {sin, params.angle_type},
                            {sin + params.sin.head, params.angle_type}};
  float angles[4][kRun];
#pragma unroll
  for (int i = 0; i < 4; ++i) bits[i].Unpack(angles[i]);
  const auto turn = [&](int pair, float& first, float& second) {
    const float x = first;
    const float y = second;
    first = x * angles[0][pair] - y * angles[2][pair];
    second = y * angles[1][pair] + x * angles[3][pair];
  };
  if (params.turns_neighbours) {
#pragma unroll
    for (int i = 0; i < 2 * kRun; i += 2)
      turn(i / 2, runs[i / kRun][i % kRun],
           runs[(i + 1) / kRun][(i + 1) % kRun]);
  } else {
#pragma unroll
    for (int i = 0; i < kRun; ++i) turn(i, runs[0][i], runs[1][i]);
  }
}

template <int kRun>
__global__ void RotateHeads(const std::byte* in0, const std::byte* in1,
                            const std::byte* in2, const std::byte* cos,
                            const std::byte* sin, const std::byte* positions,
                            std::byte* out0, std::byte* out1, std::byte* out2,
                            const __grid_constant__ RotaryParams params) {
  const uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  uint32_t batch = thread;
  const int pair = params.threads_per_head.TakeRemainder(batch) * kRun;
  uint32_t head = params.heads.TakeRemainder(batch);
  const uint32_t token = params.tokens.TakeRemainder(batch);
  const int index = static_cast<int>(head >= params.parts[1].first_head) +
                    static_cast<int>(head >= params.parts[2].first_head);
  const RotaryParams::Part& part = params.parts[index];
  head -= part.first_head;
  const auto offset = [&](const RotaryParams::Tensor& tensor, int64_t row) {
    return tensor.start + batch * tensor.batch + row * tensor.token;
  };
  // The elements that do not turn are taken in halves too.
  const bool turns = pair < part.pairs;
  int columns[] = {pair, pair + part.pairs};
  if (!turns) {
    columns[0] = pair + part.pairs;
    columns[1] = pair + params.size / 2;
  } else if (params.turns_neighbours) {
    columns[0] = 2 * pair;
    columns[1] = 2 * pair + kRun;
  }
  const std::byte* const from = (index == 0   ? in0
                                 : index == 1 ? in1
                                              : in2) +
                                offset(part.in, token) + head * part.in.head;
  AwaitPredecessor();
  if (thread >= params.threads) return;

  const Run<kRun> bits[] = {
      {from + columns[0] * part.in.element, params.in_type},
      {from + columns[1] * part.in.element, params.in_type}};
  const int64_t row =
      part.capacity == 0
          ? token
          : LoadIndex(positions + offset(params.positions, token),
                      params.position_type, part.capacity, params.index_error);
  float runs[2][kRun];
  bits[0].Unpack(runs[0]);
  bits[1].Unpack(runs[1]);
  if (turns) {
    Turn(params, cos + offset(params.cos, token) + pair * params.cos.element,
         sin + offset(params.sin, token) + pair * params.sin.element, runs);
  }
  if (row < 0) return;
  std::byte* const to = (index == 0   ? out0
                         : index == 1 ? out1
                                      : out2) +
                        offset(part.out, row) + head * part.out.head;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    CheckOverflow(runs[i], part.overflow);
    StoreRun(to + columns[i] * part.out.element, params.out_type, runs[i]);
  }
}

}  // namespace

RotaryKernel RotaryKernelFor(int run) {
  return run == 1 ? RotateHeads<1> : RotateHeads<RotaryParams::kLongRun>;
}

}  // namespace graphlease::kernels
