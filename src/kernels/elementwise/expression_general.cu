// The expression kernels for all types, whose values are held in 64 bits: one
// with an element to a thread, and one for large tensors with several.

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

__device__ Value ConstantOf(const Program::Step& step) {
  return IsFloat(step.type) ? Convert(FromReal(step.constant.real),
                                      DataType::kFloat64, step.type)
                            : WrapTo(step.constant.integer, step.type);
}

__device__ bool RoundsTo16Bits(const Program::Step& step) {
  return step.opcode == Opcode::kCast &&
         (step.type == DataType::kFloat16 || step.type == DataType::kBFloat16);
}

// The slots are `pitch` values apart.
__device__ Value Execute(const Program::Step& step, const Value* slots,
                         unsigned pitch) {
  if (step.opcode == Opcode::kConstant) return ConstantOf(step);
  const Value a = slots[step.slots[0] * pitch];
  const Value b = slots[step.slots[1] * pitch];
  if (step.opcode == Opcode::kSelect)
    return a != 0 ? b : slots[step.slots[2] * pitch];
  Value result;
  if (!IsFloat(step.operand_type)) {
    result = ApplyToIntegers(step.opcode, step.operand_type, a, b);
  } else if (step.operand_type == DataType::kFloat64) {
    result = ApplyAs<double>(step.opcode, a, b);
  } else {
    result = ApplyAs<float>(step.opcode, a, b);
  }
  result = Convert(result, step.operand_type, step.type);
  if (RoundsTo16Bits(step)) {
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
        Execute(program.steps[i], slots, blockDim.x);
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

constexpr int kMany = 8;
// In shared memory, between a thread's elements.
constexpr int kApart = kLargeGeneralThreads;

// Calls `function` with the opcode as a constant, if it is a cheap one.
template <typename Function>
__device__ bool WithCheapOpcode(Opcode opcode, Function function) {
  const auto is = [&](Opcode cheap) {
    if (opcode == cheap) function(cheap);
    return opcode == cheap;
  };
  return is(Opcode::kAdd) || is(Opcode::kSub) || is(Opcode::kMul) ||
         is(Opcode::kEqual) || is(Opcode::kLess) || is(Opcode::kLessOrEqual) ||
         is(Opcode::kMin) || is(Opcode::kMax) || is(Opcode::kAnd) ||
         is(Opcode::kOr) || is(Opcode::kXor) || is(Opcode::kAbs) ||
         is(Opcode::kNot);
}

template <typename Function>
__device__ void Assign(Value (&values)[kMany], Function function) {
#pragma unroll
  for (int i = 0; i < kMany; ++i) values[i] = function(i);
}

// As Convert(), with one test of the types for all.
__device__ void ConvertAll(Value (&values)[kMany], DataType from, DataType to) {
  if (to == DataType::kBool && !IsFloat(from)) {
    Assign(values, [&](int i) { return values[i] != 0; });
  } else if (!IsFloat(from) && !IsFloat(to)) {
    const int spare = 64 - 8 * SizeOf(to);
    const uint64_t mask = ~uint64_t{0} >> spare;
    const uint64_t sign = IsUnsigned(to) ? 0 : mask - (mask >> 1);
    Assign(values, [&](int i) { return ((values[i] & mask) ^ sign) - sign; });
  } else if (from < DataType::kUInt32 && IsFloat(to) &&
             to != DataType::kFloat64) {
    Assign(values, [&](int i) {
      return FromReal(static_cast<float>(static_cast<int32_t>(values[i])));
    });
  } else if (from != to) {
    Assign(values, [&](int i) { return Convert(values[i], from, to); });
  }
}

// Returns whether the step is a common one, for which it has code.
__device__ bool ExecuteAll(const Program::Step& step, const Value* slots,
                           Value (&values)[kMany]) {
  const auto operand = [&](int which, int i) {
    return slots[(step.slots[which] * kMany + i) * kApart];
  };
  if (step.opcode == Opcode::kSelect) {
    Assign(values,
           [&](int i) { return operand(operand(0, i) != 0 ? 1 : 2, i); });
    return true;
  }
  if (step.opcode == Opcode::kConstant) {
    const Value constant = ConstantOf(step);
    Assign(values, [&](int) { return constant; });
    return true;
  }
  const bool converts =
      step.opcode == Opcode::kInput || step.opcode == Opcode::kCast;
  if (converts) {
    Assign(values, [&](int i) { return operand(0, i); });
  } else if (IsFloat(step.operand_type) ||
             !WithCheapOpcode(step.opcode, [&](Opcode opcode) {
               Assign(values, [&](int i) {
                 return ApplyToIntegers(opcode, step.operand_type,
                                        operand(0, i), operand(1, i));
               });
             })) {
    return false;
  }
  ConvertAll(values, step.operand_type, step.type);
  if (RoundsTo16Bits(step)) {
    Assign(values, [&](int i) {
      return FromReal(
          RoundTo(static_cast<float>(RealOf(values[i])), step.type));
    });
  }
  return true;
}

// Calls `function` with the type as a constant.
template <typename Function>
__device__ void WithType(DataType type, Function function) {
  using enum DataType;
  const auto is = [&](DataType known) {
    if (type == known) function(known);
    return type == known;
  };
  if (!(is(kInt32) || is(kBool) || is(kUInt8) || is(kInt8) || is(kFloat32) ||
        is(kFloat16) || is(kBFloat16) || is(kInt16) || is(kUInt16) ||
        is(kUInt32)))
    function(kInt64);
}

// A thread's elements lie `threads_per_row` apart, so each access of a warp is
// to adjacent ones.
__global__ void __launch_bounds__(kApart)
    EvaluateManyOfAnyType(const std::byte* input0, const std::byte* input1,
                          const std::byte* input2, const std::byte* input3,
                          const std::byte* input4, const std::byte* input5,
                          std::byte* output,
                          const __grid_constant__ ExpressionParams params) {
  extern __shared__ Value shared_values[];
  Value* const slots = shared_values + threadIdx.x;
  const Program& program = params.program;
  int64_t row = GlobalThreadIndex();
  const int64_t column = TakeRemainder(row, params.threads_per_row);
  int count = 0;
#pragma unroll
  for (int i = 0; i < kMany; ++i)
    count += column + i * params.threads_per_row < params.row_length;
  int64_t offsets[ExpressionParams::kOperands];
  Locate(params.rows, row, offsets);
  AwaitPredecessor();
  if (GlobalThreadIndex() >= params.threads) return;

  Value values[kMany];
  const auto keep = [&](int slot) {
#pragma unroll
    for (int i = 0; i < kMany; ++i)
      slots[(slot * kMany + i) * kApart] = values[i];
  };
#pragma unroll 1
  for (int input = 0; input < program.input_count; ++input) {
    const std::byte* const firsts[] = {
        input0 + offsets[0], input1 + offsets[1], input2 + offsets[2],
        input3 + offsets[3], input4 + offsets[4], input5 + offsets[5]};
    const std::byte* first = firsts[0];
#pragma unroll
    for (int i = 1; i < kMaxExpressionInputs; ++i)
      first = input == i ? firsts[i] : first;
    const ExpressionParams::Operand& operand = params.operands[input];
    first += column * operand.stride;
    const int64_t step = params.threads_per_row * operand.stride;
    WithType(operand.type, [&](DataType type) {
      Assign(values, [&](int i) {
        return Load(first + (i < count ? i : 0) * step, type);
      });
    });
    keep(input);
  }
#pragma unroll 1
  for (int index = 0; index < program.step_count; ++index) {
    const Program::Step& step = program.steps[index];
    const int slot = program.input_count + index;
    if (ExecuteAll(step, slots, values)) {
      keep(slot);
      continue;
    }
#pragma unroll 1
    for (int i = 0; i < kMany; ++i) {
      slots[(slot * kMany + i) * kApart] =
          Execute(step, slots + i * kApart, kMany * kApart);
    }
  }

  const ExpressionParams::Operand& operand =
      params.operands[ExpressionParams::kOutput];
  Assign(values, [&](int i) {
    return slots[(program.result_slot * kMany + i) * kApart];
  });
  if (program.result_type != operand.type)
    ConvertAll(values, program.result_type, operand.type);
  if (params.overflow != nullptr) {
#pragma unroll
    for (const Value value : values)
      CheckOverflow(static_cast<float>(RealOf(value)), params.overflow);
  }
  output += offsets[ExpressionParams::kOutput] + column * operand.stride;
  const int64_t step = params.threads_per_row * operand.stride;
  WithType(operand.type, [&](DataType type) {
#pragma unroll
    for (int i = 0; i < kMany; ++i) {
      if (i < count) Store(output + i * step, type, values[i]);
    }
  });
}

}  // namespace

// Shows the switch to the host's compiler.
template Packed<float, 1> ApplyToReals(Opcode, const Packed<float, 1>&,
                                       const Packed<float, 1>&);

ExpressionKernel GeneralExpressionKernel() {
  return {EvaluateAnyType, 1, sizeof(Value)};
}

ExpressionKernel LargeGeneralExpressionKernel() {
  return {EvaluateManyOfAnyType, kMany, kMany * sizeof(Value)};
}

}  // namespace graphlease::kernels
