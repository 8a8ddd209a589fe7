#include "src/kernels/elementwise/pipeline_kernel.h"

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/arithmetic.cuh"
#include "src/kernels/device/chunks.cuh"
#include "src/kernels/device/lanes.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/quick_gelu.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/elementwise/quick_sigmoid.cuh"

namespace graphlease::kernels {
namespace {

using Params = PipelineParams;
using Operand = Params::Operand;
using Function = Params::Function;
constexpr int kVectors = Params::kVectorsPerThread;

// Where a thread's vectors lie. One past the end repeats the last, and is not
// stored.
class Places {
 public:
  __device__ explicit Places(const Params& params) {
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      uint32_t rest = min(PositionOf(v), params.vectors - 1);
#pragma unroll
      for (int axis = 0; axis + 1 < Params::kAxes; ++axis)
        indices_[v][axis] = params.extents[axis].TakeRemainder(rest);
      indices_[v][Params::kAxes - 1] = rest;
    }
  }

  __device__ static uint32_t PositionOf(int v) {
    return (blockIdx.x * kVectors + v) * Params::kThreads + threadIdx.x;
  }

  __device__ int64_t OffsetOf(const Params::Tensor& tensor, int v) const {
    int32_t offset = 0;
#pragma unroll
    for (int axis = 0; axis < Params::kAxes; ++axis)
      offset += indices_[v][axis] * tensor.strides[axis];
    return tensor.start + offset;
  }

 private:
  int32_t indices_[kVectors][Params::kAxes];
};

template <DataType kType>
class Pipeline : private Places {
 public:
  __device__ explicit Pipeline(const Params& params)
      : Places(params), params_(params) {}

  __device__ void StartStream(int stream, const std::byte* buffer) {
    if (stream >= params_.streams) return;
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      streams_[stream][v] =
          Vector::Load(buffer + OffsetOf(params_.stream_tensors[stream], v));
    }
  }

  __device__ void Start(const std::byte* buffer) {
    Combine(Params::kStart, buffer, [](float, float x) { return x; });
  }

  __device__ void Add(Params::Stage stage, const std::byte* buffer) {
    const float sign = params_.operands[stage].subtracts ? -1 : 1;
    Combine(stage, buffer, [=](float x, float y) { return fmaf(y, sign, x); });
  }

  __device__ void Multiply(Params::Stage stage, const std::byte* buffer) {
    Combine(stage, buffer, [](float x, float y) { return __fmul_rn(x, y); });
  }

  // Apart from the loads, which would otherwise have code for each.
  template <Params::Stage kStage>
  __device__ void ApplyRare(const std::byte* buffer) {
    using enum Params::Rare;
    float firsts[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) firsts[i] = values_[i];
    Combine(kStage, buffer, [](float, float y) { return y; });
    const Params::Rare rare = params_.operands[kStage].rare;
    const auto apply = [&](auto function) {
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        values_[i] = function(firsts[i], values_[i]);
    };
    if constexpr (kStage == Params::kGate) {
      if (rare == kMax)
        return apply([](float x, float y) { return Larger(x, y); });
      apply([](float x, float y) { return x / y; });
    } else {
      if (rare == kMin)
        return apply([](float x, float y) { return Smaller(x, y); });
      const bool less = rare == kLess || rare == kLessOrEqual;
      const bool greater = rare == kGreater || rare == kGreaterOrEqual;
      const bool equal = rare != kLess && rare != kGreater;
      apply([=](float x, float y) {
        return (less & (x < y)) | (greater & (x > y)) | (equal & (x == y));
      });
    }
  }

  __device__ void Round(bool rounds) {
    if (kLanes == 8 && rounds) Map([](float x) { return RoundTo(x, kType); });
  }

  __device__ void Clamp(const Params::Clamp& clamp) {
    if (!clamp.is_present) return;
    Map([&](float x) {
      x = x < clamp.low ? clamp.low : x;
      return x > clamp.high ? clamp.high : x;
    });
  }

  __device__ void ApplyFunction() {
    const Function function = params_.function;
    if (function == Function::kNone) return;
    if (function == Function::kQuickSilu) {
      Map([](float x) { return __fmul_rn(x, QuickSigmoid(x)); });
    } else if (function == Function::kQuickSigmoid) {
      Map([](float x) { return QuickSigmoid(x); });
    } else if (function == Function::kQuickGelu) {
      Map([](float x) { return QuickGelu(x); });
    } else if (function == Function::kQuickGeluTanh) {
      Map([](float x) { return QuickGeluTanh(x); });
    } else if (function == Function::kLeakyRelu) {
      Map([&](float x) { return x < 0 ? __fmul_rn(x, params_.alpha) : x; });
    } else if (function == Function::kElu) {
      Map([&](float x) {
        return x < 0 ? __fmul_rn(expm1f(x), params_.alpha) : x;
      });
    } else if (function == Function::kAbs) {
      Map([](float x) { return fabsf(x); });
    } else if (function == Function::kExp) {
      Map([](float x) { return expf(x); });
    } else {
      const bool is_silu = function == Function::kSilu;
      Map([=](float x) { return __fmul_rn(is_silu ? x : 1, Sigmoid(x)); });
    }
  }

  __device__ void Store(std::byte* buffer) const {
    CheckOverflow(values_, params_.overflow);
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      if (PositionOf(v) >= params_.vectors) break;
      std::byte* const to = buffer + OffsetOf(params_.output, v);
      float x[kLanes];
#pragma unroll
      for (int i = 0; i < kLanes; ++i) x[i] = values_[v * kLanes + i];
      if (params_.output_type == kType) {
        Vector::Store(to, x);
      } else if (params_.output_type == DataType::kBool) {
        Packed<uint32_t, kLanes / 4> truths = {};
#pragma unroll
        for (int i = 0; i < kLanes; ++i)
          truths[i / 4] |= x[i] != 0 ? 1U << i % 4 * 8 : 0;
        At<decltype(truths)>(to) = truths;
      } else if constexpr (kLanes == 8) {
        At<Quad>(to) = {x[0], x[1], x[2], x[3]};
        At<Quad>(to + sizeof(Quad)) = {x[4], x[5], x[6], x[7]};
      } else {
        StoreQuad(to, params_.output_type, {x[0], x[1], x[2], x[3]});
      }
    }
  }

 private:
  static constexpr int kLanes = kChunkBytes / SizeOf(kType);
  static constexpr int kCount = kVectors * kLanes;
  using Vector = Lanes<kType, kLanes>;

  template <typename Unary>
  __device__ void Map(Unary function) {
#pragma unroll
    for (float& value : values_) value = function(value);
  }

  template <typename Binary>
  __device__ void Combine(Params::Stage stage, const std::byte* buffer,
                          Binary function) {
    const Operand& operand = params_.operands[stage];
    const auto with = [&](auto element) {
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        values_[i] = function(values_[i], element(i / kLanes, i % kLanes));
    };
    const auto address = [&](int v) {
      return buffer + OffsetOf(operand.tensor, v);
    };
    if (operand.kind == Operand::kAbsent) return;
    if (operand.kind == Operand::kConstant ||
        operand.kind == Operand::kScalar) {
      float scalars[kVectors];
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        scalars[v] = operand.kind == Operand::kScalar
                         ? LoadFloat(address(v), operand.type)
                         : operand.constant;
        if (operand.negates) scalars[v] = -scalars[v];
        if (operand.rounds) scalars[v] = RoundTo(scalars[v], kType);
      }
      with([&](int v, int) { return scalars[v]; });
    } else if (kLanes == 8 && operand.kind == Operand::kWideVector) {
      Quad quads[kVectors][2];
#pragma unroll
      for (int i = 0; i < 2 * kVectors; ++i)
        quads[i / 2][i % 2] = At<Quad>(address(i / 2) + i % 2 * sizeof(Quad));
      with([&](int v, int i) { return quads[v][i / 4][i % 4]; });
    } else {
      Vector vectors[kVectors];
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        vectors[v] = streams_[0][v];
        if (operand.kind == Operand::kSecondStream) vectors[v] = streams_[1][v];
      }
      if (operand.kind == Operand::kVector) {
#pragma unroll
        for (int v = 0; v < kVectors; ++v)
          vectors[v] = Vector::Load(address(v));
      }
      with([&](int v, int i) { return vectors[v][i]; });
    }
  }

  const Params& params_;
  Vector streams_[Params::kStreams][kVectors] = {};
  float values_[kCount] = {};
};

template <DataType kType>
__global__ void __launch_bounds__(Params::kThreads, 8)
    EvaluatePipeline(const std::byte* first_stream,
                     const std::byte* second_stream, const std::byte* start,
                     const std::byte* term, const std::byte* scale,
                     const std::byte* shift, const std::byte* gate,
                     const std::byte* residual, std::byte* output,
                     const __grid_constant__ Params params) {
  Pipeline<kType> pipeline(params);
  AwaitPredecessor();
  pipeline.StartStream(0, first_stream);
  pipeline.StartStream(1, second_stream);
  pipeline.Start(start);
  pipeline.Add(Params::kTerm, term);
  pipeline.Multiply(Params::kScale, scale);
  pipeline.Add(Params::kShift, shift);
  pipeline.Round(params.rounds_argument);
  pipeline.Clamp(params.first_clamp);
  pipeline.ApplyFunction();
  pipeline.Round(params.rounds_function);
  if (params.operands[Params::kGate].rare == Params::Rare::kNone) {
    pipeline.Multiply(Params::kGate, gate);
  } else {
    pipeline.template ApplyRare<Params::kGate>(gate);
  }
  if (params.operands[Params::kResidual].rare == Params::Rare::kNone) {
    pipeline.Add(Params::kResidual, residual);
  } else {
    pipeline.template ApplyRare<Params::kResidual>(residual);
  }
  pipeline.Clamp(params.last_clamp);
  pipeline.Store(output);
}

__global__ void __launch_bounds__(Params::kThreads)
    LookUpTruths(const std::byte* first_stream, const std::byte* second_stream,
                 const std::byte*, const std::byte*, const std::byte*,
                 const std::byte*, const std::byte*, const std::byte*,
                 std::byte* output, const __grid_constant__ Params params) {
  const Places places(params);
  AwaitPredecessor();
  Chunk chunks[Params::kStreams][kVectors];
#pragma unroll
  for (int i = 0; i < Params::kStreams * kVectors; ++i) {
    const int stream = i / kVectors;
    chunks[stream][i % kVectors] = LoadChunk(
        (stream == 0 ? first_stream : second_stream) +
            places.OffsetOf(params.stream_tensors[stream], i % kVectors),
        stream < params.streams);
  }
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    Chunk result = {};
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const uint32_t b = __vsetne4(chunks[0][v][word], 0);
      const uint32_t a = __vsetne4(chunks[1][v][word], 0);
#pragma unroll
      for (int row = 0; row < 4; ++row) {
        const uint32_t ones = params.truth_table >> row & 1 ? 0x01010101U : 0;
        result[word] |= (row / 2 ? a : ~a) & (row % 2 ? b : ~b) & ones;
      }
    }
    if (Places::PositionOf(v) < params.vectors)
      At<Chunk>(output + places.OffsetOf(params.output, v)) = result;
  }
}

}  // namespace

PipelineKernel PipelineKernelFor(DataType type) {
  if (type == DataType::kBool) return LookUpTruths;
  if (type == DataType::kFloat16) return EvaluatePipeline<DataType::kFloat16>;
  if (type == DataType::kBFloat16) return EvaluatePipeline<DataType::kBFloat16>;
  return EvaluatePipeline<DataType::kFloat32>;
}

}  // namespace graphlease::kernels
