// Straight-line code for the expressions that models use most. A value passes
// through fixed stages in registers, and skips those that are not there:
//
//   start, + first term, * scale, + shift, round, clamp, function, round,
//   * gate, + residual, clamp
//
// That covers biases, the affine part of norms, most activations, gates and
// residuals. The last two operands may instead divide, bound or be compared
// with. Each stage rounds as the interpreters' instruction does.

#ifndef GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PIPELINE_KERNEL_H_
#define GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PIPELINE_KERNEL_H_

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "src/kernels/device/divisor.h"
#include "src/tensor/data_type.h"

namespace graphlease::kernels {

// A vector is as many elements as fill a chunk in the kernel's type.
struct PipelineParams {
  static constexpr int kThreads = 128;
  static constexpr int kVectorsPerThread = 2;
  static constexpr int kAxes = 4;
  // Tensors whose loads all start before the first stage.
  static constexpr int kStreams = 2;

  enum Stage { kStart, kTerm, kScale, kShift, kGate, kResidual, kStages };

  enum class Function : uint8_t {
    kNone,
    kSigmoid,
    kSilu,
    kLeakyRelu,
    kElu,
    kAbs,
    kExp,
    // These are for instructions of fp16.
    kQuickSigmoid,
    kQuickSilu,
    kQuickGelu,
    kQuickGeluTanh,
  };

  // What the gate or the residual does in place of the usual. The value comes
  // first, and the operand second.
  enum class Rare : uint8_t {
    kNone,
    // Of the gate.
    kDivide,
    kMax,
    // Of the residual.
    kMin,
    kEqual,
    kLess,
    kLessOrEqual,
    kGreater,
    kGreaterOrEqual,
  };

  // In bytes. Axis 0 counts vectors.
  struct Tensor {
    int64_t start;
    int32_t strides[kAxes];
  };

  struct Operand {
    enum Kind : uint8_t {
      kAbsent,
      kConstant,
      kFirstStream,
      kSecondStream,
      // Loaded in their stage: one element for the whole vector, a vector in
      // the kernel's type, or one in fp32.
      kScalar,
      kVector,
      kWideVector,
    };

    Kind kind = kAbsent;
    Rare rare = Rare::kNone;
    bool subtracts = false;
    // For a kScalar. It rounds to the kernel's type.
    bool negates = false;
    bool rounds = false;
    DataType type = DataType::kFloat32;
    float constant = 0;
    Tensor tensor = {};
  };

  struct Clamp {
    bool is_present = false;
    float low = -INFINITY;
    float high = INFINITY;
  };

  uint32_t vectors = 0;
  int streams = 0;
  Divisor extents[kAxes - 1];
  Tensor stream_tensors[kStreams] = {};
  Operand operands[kStages];
  // Both round to the kernel's type.
  bool rounds_argument = false;
  bool rounds_function = false;
  Clamp first_clamp;
  Clamp last_clamp;
  Function function = Function::kNone;
  // The factor of a leaky ReLU or an ELU below zero.
  float alpha = 0;
  DataType output_type = DataType::kFloat32;
  Tensor output = {};
  int32_t* overflow = nullptr;
  // For the kernel of bools, which has only streams: bit 2a + b is the result
  // where the second is a and the first is b.
  uint8_t truth_table = 0;
};

// The streams, and then the operand of each stage.
using PipelineKernel = void (*)(const std::byte*, const std::byte*,
                                const std::byte*, const std::byte*,
                                const std::byte*, const std::byte*,
                                const std::byte*, const std::byte*,
                                std::byte* output, PipelineParams params);

// A 16-bit kernel stores its own type, fp32 or bools, and that of fp32 any.
// That of bools reads and stores nothing else.
PipelineKernel PipelineKernelFor(DataType type);

}  // namespace graphlease::kernels

#endif  // GRAPHLEASE_SRC_KERNELS_ELEMENTWISE_PIPELINE_KERNEL_H_
