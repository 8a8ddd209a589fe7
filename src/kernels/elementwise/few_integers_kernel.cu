#include "src/kernels/elementwise/few_integers_kernel.h"

#include <cstddef>
#include <cstdint>

#include "src/kernels/device/thread.cuh"

namespace graphlease::kernels {
namespace {

using Params = FewIntegersParams;

// The lanes differ in their opcodes and types, and would take branches one
// after another. So nothing here has any.
__device__ int64_t Either(bool takes_first, int64_t first, int64_t second) {
  int64_t result;
  asm("{ .reg .pred p; setp.ne.u32 p, %3, 0; selp.b64 %0, %1, %2, p; }"
      : "=l"(result)
      : "l"(first), "l"(second), "r"(uint32_t{takes_first}));
  return result;
}

__device__ int64_t Apply(Opcode opcode, int64_t a, int64_t b, int64_t c) {
  using enum Opcode;
  const uint64_t x = a;
  const uint64_t y = b;
  const bool takes_b = (opcode == kMin & b < a) | (opcode == kMax & a < b);
  const bool holds = (opcode == kLess & a < b) | (opcode == kEqual & a == b) |
                     (opcode == kLessOrEqual & a <= b) |
                     (opcode == kNot & a == 0);
  const bool compares = opcode == kLess | opcode == kEqual |
                        opcode == kLessOrEqual | opcode == kNot;
  const int64_t sum = Either(opcode == kAdd, x + y, x - y);
  const int64_t bits =
      Either(opcode == kAnd, a & b, Either(opcode == kOr, a | b, a ^ b));
  int64_t result = Either(compares, holds, Either(takes_b, b, a));
  result = Either(opcode == kSelect, Either(a != 0, b, c), result);
  result =
      Either(opcode == kAnd | opcode == kOr | opcode == kXor, bits, result);
  result = Either(opcode == kAdd | opcode == kSub, sum, result);
  return Either(opcode == kMul, x * y, result);
}

__device__ int64_t Wrapped(int64_t value, int bytes) {
  return Either(bytes == 1, value != 0,
                Either(bytes == 4, static_cast<int32_t>(value), value));
}

// With no bytes, it gives `otherwise`.
__device__ int64_t Load(const std::byte* from, int bytes, int64_t otherwise) {
  uint32_t narrow = 0;
  asm volatile(
      "{ .reg .pred one, four, eight;\n"
      "  setp.eq.u32 one, %3, 1; setp.eq.u32 four, %3, 4;\n"
      "  setp.eq.u32 eight, %3, 8;\n"
      "  @one ld.global.u8 %0, [%2]; @four ld.global.u32 %0, [%2];\n"
      "  @eight ld.global.u64 %1, [%2]; }"
      : "+r"(narrow), "+l"(otherwise)
      : "l"(from), "r"(bytes)
      : "memory");
  return Either(bytes % 8 != 0, narrow, otherwise);
}

__device__ void Store(std::byte* to, int bytes, int64_t value) {
  asm volatile(
      "{ .reg .pred one, four, eight;\n"
      "  setp.eq.u32 one, %1, 1; setp.eq.u32 four, %1, 4;\n"
      "  setp.eq.u32 eight, %1, 8;\n"
      "  @one st.global.u8 [%0], %2; @four st.global.u32 [%0], %2;\n"
      "  @eight st.global.u64 [%0], %3; }" ::"l"(to),
      "r"(bytes), "r"(static_cast<uint32_t>(value)), "l"(value)
      : "memory");
}

__global__ void __launch_bounds__(kWarpSize)
    EvaluateFewIntegers(const std::byte* input0, const std::byte* input1,
                        const std::byte* input2, const std::byte* input3,
                        const std::byte* input4, const std::byte* input5,
                        std::byte* output,
                        const __grid_constant__ Params params) {
  ReleaseSuccessor();
  const int lane = threadIdx.x;
  const Params::Slot slot = params.slots[min(lane, params.slot_count - 1)];
  const std::byte* const inputs[] = {input0, input1, input2,
                                     input3, input4, input5};
  const std::byte* input = input0;
#pragma unroll
  for (int i = 1; i < kMaxExpressionInputs; ++i)
    input = lane == i ? inputs[i] : input;
  const int64_t offset = slot.number + blockIdx.x * slot.stride;
  const int bytes = SizeOf(slot.type);
  const bool loads = slot.opcode == Opcode::kInput;
  const bool computes = !loads && slot.opcode != Opcode::kConstant;
  // The first pass touches no memory, and only has the code fetched.
#pragma unroll 1
  for (int pass = 0; pass < 2; ++pass) {
    if (pass == 1) AwaitEarlierWork();
    int64_t value = Wrapped(
        Load(input + offset, loads ? pass * bytes : 0, slot.number), bytes);
#pragma unroll 1
    for (int round = 0; round < params.depth; ++round) {
      const auto operand = [&](int i) {
        return __shfl_sync(kAllLanes, value, slot.operands[i]);
      };
      const int64_t a = operand(0);
      const int64_t b = operand(1);
      const int64_t c = operand(2);
      value =
          Either(computes, Wrapped(Apply(slot.opcode, a, b, c), bytes), value);
    }
    Store(output + offset, lane == params.slot_count - 1 ? pass * bytes : 0,
          value);
  }
}

}  // namespace

FewIntegersKernel GetFewIntegersKernel() { return EvaluateFewIntegers; }

}  // namespace graphlease::kernels
