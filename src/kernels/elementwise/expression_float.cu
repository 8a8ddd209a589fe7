// The expression kernel for models' everyday arithmetic: four elements to a
// thread, each held as a float.

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/activation.cuh"
#include "src/kernels/device/arithmetic.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/elementwise/expression_kernel.h"
#include "src/kernels/elementwise/quick_sigmoid.cuh"

namespace graphlease::kernels {
namespace {

using Operand = ExpressionParams::Operand;

// Lanes past `count` repeat the last element.
__device__ Quad LoadOneByOne(const std::byte* address, const Operand& operand,
                             int count) {
  Quad quad;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const std::byte* element = address + min(i, count - 1) * operand.stride;
    quad[i] = operand.type == DataType::kBool
                  ? At<uint8_t>(element) != 0
                  : LoadFloat(element, operand.type);
  }
  return quad;
}

__device__ void StoreOneByOne(std::byte* address, const Operand& operand,
                              int count, const Quad& quad) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (i >= count) break;
    std::byte* element = address + i * operand.stride;
    if (operand.type == DataType::kBool) {
      At<uint8_t>(element) = quad[i] != 0;
    } else {
      StoreFloat(element, operand.type, quad[i]);
    }
  }
}

__device__ Quad Execute(const Program::Step& step, const Quad* slots) {
  if (step.opcode == Opcode::kConstant) {
    const float value = step.type == DataType::kBool
                            ? step.constant.integer != 0
                            : static_cast<float>(step.constant.real);
    return {value, value, value, value};
  }
  Quad result = slots[step.slots[0] * blockDim.x];
  const Quad second = slots[step.slots[1] * blockDim.x];
  if (step.opcode == Opcode::kSelect) {
    const Quad third = slots[step.slots[2] * blockDim.x];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      result[i] = result[i] != 0 ? second[i] : third[i];
  } else if (step.opcode == Opcode::kSigmoid &&
             step.type == DataType::kFloat16) {
#pragma unroll
    for (int i = 0; i < 4; ++i) result[i] = QuickSigmoid(result[i]);
  } else if (!ApplyIfQuickGelu(step.opcode, step.type, result.values)) {
    result = ApplyToReals(step.opcode, result, second);
  }
  if (step.type == DataType::kBool) {
#pragma unroll
    for (int i = 0; i < 4; ++i) result[i] = result[i] != 0;
  } else if (step.opcode == Opcode::kCast) {
#pragma unroll
    for (int i = 0; i < 4; ++i) result[i] = RoundTo(result[i], step.type);
  }
  return result;
}

__global__ void EvaluateFloats(
    const std::byte* input0, const std::byte* input1, const std::byte* input2,
    const std::byte* input3, const std::byte* input4, const std::byte* input5,
    std::byte* output, const __grid_constant__ ExpressionParams params) {
  extern __shared__ Quad shared_quads[];
  Quad* const slots = shared_quads + threadIdx.x;
  const Program& program = params.program;

  const int64_t thread =
      int64_t{blockIdx.x} * params.block_threads + threadIdx.x;
  int64_t row = thread;
  const int64_t column = 4 * TakeRemainder(row, params.threads_per_row);
  const int count =
      static_cast<int>(min(params.row_length - column, int64_t{4}));
  int64_t offsets[ExpressionParams::kOperands];
  Locate(params.rows, row, offsets);
  const bool rehearses = threadIdx.x >= params.block_threads;
  ReleaseSuccessor();
  if (rehearses) {
    for (int i = 0; i < program.input_count; ++i) slots[i * blockDim.x] = {};
  } else {
    AwaitEarlierWork();
    if (thread >= params.threads) return;
    const std::byte* inputs[] = {input0, input1, input2,
                                 input3, input4, input5};
    uint4 bits[kMaxExpressionInputs] = {};
#pragma unroll
    for (int i = 0; i < kMaxExpressionInputs; ++i) {
      if (i >= program.input_count) break;
      const Operand& operand = params.operands[i];
      inputs[i] += offsets[i] + column * operand.stride;
      bits[i] =
          LoadQuadBits(inputs[i], operand.type, operand.quads && count == 4);
    }
#pragma unroll
    for (int i = 0; i < kMaxExpressionInputs; ++i) {
      if (i >= program.input_count) break;
      const Operand& operand = params.operands[i];
      slots[i * blockDim.x] = operand.quads && count == 4
                                  ? QuadFromBits(bits[i], operand.type)
                                  : LoadOneByOne(inputs[i], operand, count);
    }
  }

#pragma unroll 1
  for (int i = 0; i < program.step_count; ++i) {
    slots[(program.input_count + i) * blockDim.x] =
        Execute(program.steps[i], slots);
  }
  if (rehearses) return;

  const Quad result = slots[program.result_slot * blockDim.x];
  const Operand& operand = params.operands[ExpressionParams::kOutput];
  CheckOverflow(result.values, params.overflow);
  output += offsets[ExpressionParams::kOutput] + column * operand.stride;
  if (operand.quads && count == 4) {
    StoreQuad(output, operand.type, result);
  } else {
    StoreOneByOne(output, operand, count, result);
  }
}

}  // namespace

ExpressionKernel FloatExpressionKernel() {
  return {EvaluateFloats, 4, sizeof(Quad)};
}

}  // namespace graphlease::kernels
