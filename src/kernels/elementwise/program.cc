#include "src/kernels/elementwise/program.h"

#include <array>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "src/kernels/launch/checks.h"

namespace graphlease::kernels {
namespace {

// Whether values of both types are held alike while a program runs.
bool HeldAlike(DataType a, DataType b) {
  return a == b || (IsKernelFloat(a) && IsKernelFloat(b));
}

// What is wrong with an instruction, or null.
const char* FaultOf(const Expression& expression, size_t position,
                    size_t input_count) {
  const Instruction& instruction = expression[position];
  const Opcode opcode = instruction.opcode;
  if (opcode == Opcode::kInput && instruction.operands[0] >= input_count)
    return "reads an input that is not given";
  const int count = OperandCount(opcode);
  std::array<DataType, 3> types = {};
  for (int i = 0; i < count; ++i) {
    if (instruction.operands[i] >= position)
      return "uses a value that is not yet defined";
    types[i] = expression[instruction.operands[i]].type;
  }
  if (NeedsFloats(opcode) && !IsFloat(types[0]))
    return "needs floating operands";
  if (count == 2 && !HeldAlike(types[0], types[1]))
    return "needs operands of one type";
  if (opcode == Opcode::kSelect &&
      (types[0] != DataType::kBool || !HeldAlike(types[1], instruction.type) ||
       !HeldAlike(types[2], instruction.type))) {
    return "needs a bool and two values of its own type";
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<Program> Compile(const Expression& expression,
                                std::span<const DataType> input_types) {
  if (expression.empty() || expression.size() > kMaxExpressionLength ||
      input_types.size() > kMaxExpressionInputs) {
    return absl::InvalidArgumentError(
        absl::StrCat("Elementwise: an expression has 1 to ",
                     kMaxExpressionLength, " instructions and at most ",
                     kMaxExpressionInputs, " inputs, but this one has ",
                     expression.size(), " and ", input_types.size()));
  }
  Program program = {.input_count = static_cast<int>(input_types.size())};
  std::array<uint8_t, kMaxExpressionLength> slot_of = {};
  for (size_t position = 0; position < expression.size(); ++position) {
    if (const char* fault = FaultOf(expression, position, input_types.size())) {
      return absl::InvalidArgumentError(
          absl::StrCat("Elementwise: instruction ", position, " ", fault));
    }
    const Instruction& instruction = expression[position];
    const uint8_t first = instruction.operands[0];
    if (instruction.opcode == Opcode::kInput &&
        HeldAlike(input_types[first], instruction.type)) {
      slot_of[position] = first;
      continue;
    }

    slot_of[position] = program.input_count + program.step_count;
    Program::Step& step = program.steps[program.step_count++];
    step.opcode = instruction.opcode;
    step.type = instruction.type;
    if (instruction.opcode == Opcode::kInput) {
      step.operand_type = input_types[first];
      step.slots[0] = first;
    } else if (instruction.opcode != Opcode::kConstant) {
      step.operand_type = expression[first].type;
      for (int i = 0; i < OperandCount(instruction.opcode); ++i)
        step.slots[i] = slot_of[instruction.operands[i]];
    } else if (IsFloat(instruction.type)) {
      step.constant.real = instruction.real;
    } else {
      step.constant.integer = instruction.integer;
    }
  }
  program.result_slot = slot_of[expression.size() - 1];
  program.result_type = expression.back().type;
  return program;
}

}  // namespace graphlease::kernels
