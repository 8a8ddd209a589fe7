// The expression kernel for all types: one element to a thread, held in 64
// bits.

#include "src/kernels/device/access.cuh"
#include "src/kernels/device/arithmetic.cuh"
#include "src/kernels/device/early_start.cuh"
#include "src/kernels/device/overflow.cuh"
#include "src/kernels/device/thread.cuh"
#include "src/kernels/elementwise/expression_kernel.h"

namespace graphlease::kernels {
namespace {

// An integer, or the bits of a double. For the narrower floats, that double is
// always a float's value.
using Value = int64_t;

__device__ Value FromReal(double real) { return __double_as_longlong(real); }
__device__ double RealOf(Value value) { return __longlong_as_double(value); }

__device__ Value Load(const std::byte* address, DataType type) {
  if (!IsFloat(type)) return LoadInteger(address, type);
  return type == DataType::kFloat64 ? At<Value>(address)
                                    : FromReal(LoadFloat(address, type));
}

__device__ void Store(std::byte* address, DataType type, Value value) {
  if (!IsFloat(type)) {
    StoreInteger(address, type, value);
  } else if (type == DataType::kFloat64) {
    At<Value>(address) = value;
  } else {
    StoreFloat(address, type, static_cast<float>(RealOf(value)));
  }
}

template <typename Real>
__device__ Real ToReal(Value value, DataType type) {
  if (IsFloat(type)) return static_cast<Real>(RealOf(value));
  return type == DataType::kUInt64
             ? static_cast<Real>(static_cast<uint64_t>(value))
             : static_cast<Real>(value);
}

// Does not round to 16 bits.
__device__ Value Convert(Value value, DataType from, DataType to) {
  if (to == DataType::kFloat64) return FromReal(ToReal<double>(value, from));
  if (IsFloat(to)) return FromReal(ToReal<float>(value, from));
  if (!IsFloat(from)) return WrapTo(value, to);
  const double real = RealOf(value);
  if (to == DataType::kBool) return real != 0;
  if (to == DataType::kUInt64 && real > 0) return __double2ull_rz(real);
  return WrapTo(__double2ll_rz(real), to);
}

template <typename Real>
__device__ Value ApplyAs(Opcode opcode, Value a, Value b) {
  const Packed<Real, 1> x = {static_cast<Real>(RealOf(a))};
  const Packed<Real, 1> y = {static_cast<Real>(RealOf(b))};
  return FromReal(ApplyToReals(opcode, x, y)[0]);
}

__device__ Value Execute(const Program::Step& step, const Value* slots) {
  if (step.opcode == Opcode::kConstant) {
    return IsFloat(step.type) ? Convert(FromReal(step.constant.real),
                                        DataType::kFloat64, step.type)
                              : WrapTo(step.constant.integer, step.type);
  }
  const Value a = slots[step.slots[0] * blockDim.x];
  const Value b = slots[step.slots[1] * blockDim.x];
  if (step.opcode == Opcode::kSelect) {
    return a != 0 ? b : slots[step.slots[2] * blockDim.x];
  }
  Value result;
  if (!IsFloat(step.operand_type)) {
    result = ApplyToIntegers(step.opcode, step.operand_type, a, b);
  } else if (step.operand_type == DataType::kFloat64) {
    result = ApplyAs<double>(step.opcode, a, b);
  } else {
    result = ApplyAs<float>(step.opcode, a, b);
  }
  result = Convert(result, step.operand_type, step.type);
  const bool narrow =
      step.type == DataType::kFloat16 || step.type == DataType::kBFloat16;
  if (step.opcode == Opcode::kCast && narrow) {
    return FromReal(RoundTo(static_cast<float>(RealOf(result)), step.type));
  }
  return result;
}

__global__ void EvaluateAnyType(
    const std::byte* input0, const std::byte* input1, const std::byte* input2,
    const std::byte* input3, const std::byte* input4, const std::byte* input5,
    std::byte* output, const __grid_constant__ ExpressionParams params) {
  extern __shared__ Value shared_values[];
  Value* const slots = shared_values + threadIdx.x;
  const Program& program = params.program;

  const int64_t thread =
      int64_t{blockIdx.x} * params.block_threads + threadIdx.x;
  int64_t row = thread;
  const int64_t column = TakeRemainder(row, params.threads_per_row);
  int64_t offsets[ExpressionParams::kOperands];
  Locate(params.rows, row, offsets);
  const bool rehearses = threadIdx.x >= params.block_threads;
  ReleaseSuccessor();
  if (rehearses) {
    for (int i = 0; i < program.input_count; ++i) slots[i * blockDim.x] = {};
  } else {
    AwaitEarlierWork();
    if (thread >= params.threads) return;
    const std::byte* const inputs[] = {input0, input1, input2,
                                       input3, input4, input5};
#pragma unroll
    for (int i = 0; i < kMaxExpressionInputs; ++i) {
      if (i >= program.input_count) break;
      const ExpressionParams::Operand& operand = params.operands[i];
      slots[i * blockDim.x] =
          Load(inputs[i] + offsets[i] + column * operand.stride, operand.type);
    }
  }

#pragma unroll 1
  for (int i = 0; i < program.step_count; ++i) {
    slots[(program.input_count + i) * blockDim.x] =
        Execute(program.steps[i], slots);
  }
  if (rehearses) return;

  const ExpressionParams::Operand& operand =
      params.operands[ExpressionParams::kOutput];
  const Value result = Convert(slots[program.result_slot * blockDim.x],
                               program.result_type, operand.type);
  CheckOverflow(static_cast<float>(RealOf(result)), params.overflow);
  Store(output + offsets[ExpressionParams::kOutput] + column * operand.stride,
        operand.type, result);
}

}  // namespace

// Shows the switch to the host's compiler.
template Packed<float, 1> ApplyToReals(Opcode, const Packed<float, 1>&,
                                       const Packed<float, 1>&);

ExpressionKernel GeneralExpressionKernel() {
  return {EvaluateAnyType, 1, sizeof(Value)};
}

}  // namespace graphlease::kernels
