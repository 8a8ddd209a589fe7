#include "src/kernels/elementwise/few_integers.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>

#include "absl/status/status.h"
#include "src/kernels/device/indexer.h"
#include "src/kernels/elementwise/few_integers_kernel.h"
#include "src/kernels/launch/traversal.h"

namespace graphlease::kernels {
namespace {

using Params = FewIntegersParams;
constexpr int kOutput = kMaxExpressionInputs;

bool IsTaken(DataType type) {
  return type == DataType::kBool || type == DataType::kInt32 ||
         type == DataType::kInt64;
}

bool IsTakenInstruction(const Instruction& instruction) {
  using enum Opcode;
  constexpr std::array kTaken = {
      kInput, kConstant, kCast, kSelect, kAdd, kSub,         kMul, kMin,
      kMax,   kEqual,    kLess, kNot,    kAnd, kLessOrEqual, kOr,  kXor};
  return IsTaken(instruction.type) &&
         std::ranges::count(kTaken, instruction.opcode) > 0;
}

Traversal TraversalOf(const Elementwise& step) {
  Traversal elements(step.out.dims);
  for (int i = 0; i < std::ssize(step.inputs); ++i)
    elements.Set(i, step.inputs[i]);
  elements.Set(kOutput, step.out);
  elements.Merge();
  return elements;
}

// The inputs have the first slots, and then each instruction has one.
Params ParamsOf(const Elementwise& step) {
  const Traversal::Axis axis = TraversalOf(step).PopInnermost();
  Params params = {};
  std::array<int, std::size(params.slots)> depths = {};
  const auto add = [&](const Params::Slot& slot) {
    int& depth = depths[params.slot_count];
    for (int i = 0; i < OperandCount(slot.opcode); ++i)
      depth = std::max(depth, depths[slot.operands[i]] + 1);
    params.depth = depth;
    params.slots[params.slot_count++] = slot;
  };
  const auto inputs = static_cast<uint8_t>(step.inputs.size());
  for (int i = 0; i < inputs; ++i) {
    const View& input = step.inputs[i];
    add({ByteOffset(input), axis.strides[i], Opcode::kInput, input.type});
  }
  for (const Instruction& instruction : step.expression) {
    const bool loads = instruction.opcode == Opcode::kInput;
    Params::Slot slot = {.number = instruction.integer,
                         .opcode = loads ? Opcode::kCast : instruction.opcode,
                         .type = instruction.type};
    for (int i = 0; i < OperandCount(slot.opcode); ++i)
      slot.operands[i] = instruction.operands[i] + (loads ? 0 : inputs);
    add(slot);
  }
  add({ByteOffset(step.out),
       axis.strides[kOutput],
       Opcode::kCast,
       step.out.type,
       {static_cast<uint8_t>(params.slot_count - 1)}});
  return params;
}

absl::Status LaunchFewIntegers(Frame& frame, const Elementwise& step) {
  std::array<In<std::byte>, kMaxExpressionInputs> inputs;
  for (size_t i = 0; i < step.inputs.size(); ++i)
    inputs[i] = frame.Read(step.inputs[i]);
  return frame.recorder().Launch("elementwise", GetFewIntegersKernel(),
                                 {.grid = dim3(step.out.count()),
                                  .block = dim3(kWarpSize),
                                  .waits_on_predecessor = true},
                                 inputs[0], inputs[1], inputs[2], inputs[3],
                                 inputs[4], inputs[5], frame.Write(step.out),
                                 ParamsOf(step));
}

}  // namespace

Offer OfferFewIntegers(const Target& target, const Elementwise& step) {
  if (step.out.count() > target.device().multiprocessors ||
      !IsTaken(step.out.type) ||
      !std::ranges::all_of(step.inputs, IsTaken, &View::type) ||
      !std::ranges::all_of(step.expression, IsTakenInstruction) ||
      TraversalOf(step).PopInnermost().extent != step.out.count())
    return Decline();
  return Always<LaunchFewIntegers>(target, step);
}

}  // namespace graphlease::kernels
