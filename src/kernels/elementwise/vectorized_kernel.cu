#include "src/kernels/elementwise/vectorized_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/activation.cuh"
#include "src/kernels/device/arithmetic.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/elementwise/quick_sigmoid.cuh"
#include "src/kernels/elementwise/vectorized_access.cuh"

namespace graphlease::kernels {
namespace {

using Source = VectorizedParams::Source;
using Step = VectorizedParams::Step;

constexpr int kElements = VectorizedParams::kElements;
using Values = float[kElements];

template <typename Function>
__device__ void Assign(Values& values, Function function) {
#pragma unroll
  for (int i = 0; i < kElements; ++i) values[i] = function(i);
}

__device__ __forceinline__ void Fetch(const Source& source, OwnChunks chunks,
                                      const Values& accumulator,
                                      Values& values) {
  if (source.kind == Source::kAccumulator) {
    Assign(values, [&](int i) { return accumulator[i]; });
  } else if (source.kind == Source::kConstant) {
    Assign(values, [&](int) { return source.constant; });
  } else if (source.type == DataType::kFloat32) {
    uint32_t words[kElements];
    chunks.Load(source.chunk, words);
    Assign(values, [&](int i) { return __uint_as_float(words[i]); });
  } else if (source.type == DataType::kBool) {
    uint32_t words[kElements / 4];
    chunks.Load(source.chunk, words);
    Assign(values,
           [&](int i) { return (words[i / 4] & 0xffU << i % 4 * 8) != 0; });
  } else {
    uint32_t words[kElements / 2];
    chunks.Load(source.chunk, words);
    const auto unpack = [&](DataType type) {
      Assign(values, [&](int i) {
        return FloatFromBits(words[i / 2] >> i % 2 * 16, type);
      });
    };
    source.type == DataType::kFloat16 ? unpack(DataType::kFloat16)
                                      : unpack(DataType::kBFloat16);
  }
}

__device__ __forceinline__ void Keep(const Values& values, DataType type,
                                     int chunk, OwnChunks chunks) {
  if (type == DataType::kFloat32) {
    uint32_t words[kElements];
#pragma unroll
    for (int i = 0; i < kElements; ++i) words[i] = __float_as_uint(values[i]);
    chunks.Store(chunk, words);
  } else if (type == DataType::kBool) {
    uint32_t words[kElements / 4] = {};
#pragma unroll
    for (int i = 0; i < kElements; ++i)
      words[i / 4] |= uint32_t{values[i] != 0} << i % 4 * 8;
    chunks.Store(chunk, words);
  } else {
    const auto pack = [&](DataType narrow) {
      uint32_t words[kElements / 2];
#pragma unroll
      for (int i = 0; i < kElements; i += 2)
        words[i / 2] = PackPair(values[i], values[i + 1], narrow);
      chunks.Store(chunk, words);
    };
    type == DataType::kFloat16 ? pack(DataType::kFloat16)
                               : pack(DataType::kBFloat16);
  }
}

// Code for all elements of every opcode would be huge. Here the elements take
// turns in the first registers, since a register has no index.
template <int kTurn>
__device__ __forceinline__ void ApplyInTurns(Opcode opcode, Values& a,
                                             Values& b) {
#pragma unroll 1
  for (int turn = 0; turn < kElements / kTurn; ++turn) {
    Packed<float, kTurn> x;
    Packed<float, kTurn> y;
#pragma unroll
    for (int i = 0; i < kTurn; ++i) {
      x[i] = a[i];
      y[i] = b[i];
    }
    x = ApplyToReals(opcode, x, y);
#pragma unroll
    for (int i = 0; i < kElements - kTurn; ++i) {
      a[i] = a[i + kTurn];
      b[i] = b[i + kTurn];
    }
#pragma unroll
    for (int i = 0; i < kTurn; ++i) a[kElements - kTurn + i] = x[i];
  }
}

// A division tests for extreme operands, and otherwise takes one Newton step.
// One test for all elements gives the same bits in half the time.
__device__ __forceinline__ void FindSigmoids(const Values& a, Values& b) {
  Assign(b, [&](int i) { return 1 + expf(-a[i]); });
  float largest = 1;
#pragma unroll
  for (const float divisor : b) largest = fmaxf(largest, divisor);
  if (largest < 0x1p125F) {
    Assign(b, [&](int i) {
      float guess;
      asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(b[i]));
      return fmaf(guess, fmaf(-b[i], guess, 1), guess);
    });
  } else {
    Assign(b, [&](int i) { return 1 / b[i]; });
  }
}

__device__ __forceinline__ void ApplySigmoid(const Step& step, Values& a,
                                             Values& b) {
  if (step.type == DataType::kFloat16) {
    Assign(b, [&](int i) { return QuickSigmoid(a[i]); });
  } else {
    FindSigmoids(a, b);
  }
  if (step.times_operand) {
    Assign(a, [&](int i) { return a[i] * b[i]; });
  } else {
    Assign(a, [&](int i) { return b[i]; });
  }
}

__device__ __forceinline__ void Execute(const Step& step, OwnChunks chunks,
                                        Values& a, Values& b) {
  // A selection's condition is its third source.
  uint32_t conditions = 0;
  if (step.opcode == Opcode::kSelect) {
    Fetch(step.sources[2], chunks, a, b);
#pragma unroll
    for (int i = 0; i < kElements; ++i) conditions |= uint32_t{b[i] != 0} << i;
  }
  if (step.opcode >= Opcode::kAdd) Fetch(step.sources[1], chunks, a, b);
  Fetch(step.sources[0], chunks, a, a);

  // Unlike `b`, it is never read, and so never moved.
  Values spare = {};
  switch (step.opcode) {
    case Opcode::kAdd:
      return Assign(a, [&](int i) { return a[i] + b[i]; });
    case Opcode::kSub:
      return Assign(a, [&](int i) { return a[i] - b[i]; });
    case Opcode::kMul:
      return Assign(a, [&](int i) { return a[i] * b[i]; });
    case Opcode::kDiv:
      return Assign(a, [&](int i) { return a[i] / b[i]; });
    case Opcode::kMin:
      return Assign(a, [&](int i) { return Smaller(a[i], b[i]); });
    case Opcode::kMax:
      return Assign(a, [&](int i) { return Larger(a[i], b[i]); });
    case Opcode::kEqual:
      return Assign(a, [&](int i) { return a[i] == b[i]; });
    case Opcode::kLess:
      return Assign(a, [&](int i) { return a[i] < b[i]; });
    case Opcode::kLessOrEqual:
      return Assign(a, [&](int i) { return a[i] <= b[i]; });
    case Opcode::kSelect:
      return Assign(
          a, [&](int i) { return (conditions >> i & 1) != 0 ? a[i] : b[i]; });
    case Opcode::kAnd:
      return Assign(a, [&](int i) { return a[i] != 0 && b[i] != 0; });
    case Opcode::kOr:
      return Assign(a, [&](int i) { return a[i] != 0 || b[i] != 0; });
    case Opcode::kXor:
      return Assign(a, [&](int i) { return (a[i] != 0) != (b[i] != 0); });
    case Opcode::kNot:
      return Assign(a, [&](int i) { return a[i] == 0; });
    case Opcode::kIsNan:
      return Assign(a, [&](int i) { return a[i] != a[i]; });
    case Opcode::kFloor:
      return Assign(a, [&](int i) { return floorf(a[i]); });
    case Opcode::kCeil:
      return Assign(a, [&](int i) { return ceilf(a[i]); });
    case Opcode::kRound:
      return Assign(a, [&](int i) { return rintf(a[i]); });
    case Opcode::kSin:
      return ApplyInTurns<4>(Opcode::kSin, a, spare);
    case Opcode::kCos:
      return ApplyInTurns<4>(Opcode::kCos, a, spare);
    case Opcode::kLog:
      return ApplyInTurns<4>(Opcode::kLog, a, spare);
    case Opcode::kNeg:
      return Assign(a, [&](int i) { return -a[i]; });
    case Opcode::kAbs:
      return Assign(a, [&](int i) { return fabsf(a[i]); });
    case Opcode::kRelu:
      return Assign(a, [&](int i) { return Relu(a[i]); });
    case Opcode::kSqrt:
      return Assign(a, [&](int i) { return sqrtf(a[i]); });
    case Opcode::kExp:
      return Assign(a, [&](int i) { return expf(a[i]); });
    case Opcode::kErf:
      return Assign(a, [&](int i) { return erff(a[i]); });
    case Opcode::kTanh:
      return Assign(a, [&](int i) { return tanhf(a[i]); });
    case Opcode::kSigmoid:
      return ApplySigmoid(step, a, b);
    case Opcode::kGelu:
      if (ApplyIfQuickGelu(Opcode::kGelu, step.type, a)) return;
      return Assign(a, [&](int i) { return Gelu(a[i]); });
    case Opcode::kGeluTanh:
      if (ApplyIfQuickGelu(Opcode::kGeluTanh, step.type, a)) return;
      return Assign(a, [&](int i) { return GeluTanh(a[i]); });
    case Opcode::kInput:
      return;
    case Opcode::kCast:
      if (step.type == DataType::kFloat16) {
        Assign(a, [&](int i) { return RoundTo(a[i], DataType::kFloat16); });
      } else if (step.type == DataType::kBFloat16) {
        Assign(a, [&](int i) { return RoundTo(a[i], DataType::kBFloat16); });
      }
      return;
    default:
      return ApplyInTurns<2>(step.opcode, a, b);
  }
}

__global__ void __launch_bounds__(VectorizedParams::kThreads, 8)
    EvaluateVectors(const std::byte* input0, const std::byte* input1,
                    const std::byte* input2, const std::byte* input3,
                    const std::byte* input4, const std::byte* input5,
                    std::byte* output,
                    const __grid_constant__ VectorizedParams params) {
  extern __shared__ uint4 shared_chunks[];
  const OwnChunks chunks(shared_chunks);
  const OwnElements elements(params);
  const auto start_of = [&](int i) {
    return (i < 3 ? (i == 0   ? input0
                     : i == 1 ? input1
                              : input2)
                  : (i == 3   ? input3
                     : i == 4 ? input4
                              : input5)) +
           params.inputs[i].start;
  };
  AwaitPredecessor();

#pragma unroll 1
  for (int i = 0; i < params.input_count; ++i) {
    if (elements.InVectors(params.inputs[i]))
      elements.StartVectorLoads(params.inputs[i], start_of(i), chunks);
  }
#pragma unroll 1
  for (int i = 0; i < params.input_count; ++i) {
    if (!elements.InVectors(params.inputs[i]))
      elements.Gather(params.inputs[i], start_of(i), chunks);
  }
  chunks.AwaitCopies();

  if (params.step_count > 0) {
    Values accumulator = {};
    Values operand = {};
#pragma unroll 1
    for (int i = 0; i < params.step_count; ++i) {
      const Step& step = params.steps[i];
      Execute(step, chunks, accumulator, operand);
      if (step.type == DataType::kBool)
        Assign(accumulator, [&](int j) { return accumulator[j] != 0; });
      if (step.is_kept)
        Keep(accumulator, DataType::kFloat32, step.chunk, chunks);
    }
    CheckOverflow(accumulator, params.overflow);
    Keep(accumulator, params.output_type, params.output.chunk, chunks);
  }

  output += params.output.start;
  if (elements.InVectors(params.output)) {
    elements.StoreVectors(params.output, output, chunks);
  } else {
    elements.Scatter(params.output, output, chunks);
  }
}

}  // namespace

VectorizedKernel VectorizedExpressionKernel() { return EvaluateVectors; }

}  // namespace graphlease::kernels
