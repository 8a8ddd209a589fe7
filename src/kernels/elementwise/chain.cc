#include "src/kernels/elementwise/chain.h"

#include <cstdint>

namespace graphlease::kernels {
namespace {

constexpr DataType kWide = DataType::kFloat32;

uint8_t ResultOf(const Elementwise& step) {
  return static_cast<uint8_t>(step.expression.size() - 1);
}

void ExtendWith(Elementwise& step, Opcode opcode, const Instruction& operand) {
  const uint8_t result = ResultOf(step);
  step.expression.push_back(operand);
  step.expression.push_back({opcode, kWide, {result, ResultOf(step)}});
}

}  // namespace

void Extend(Elementwise& step, Opcode opcode, const View& operand) {
  ExtendWith(
      step, opcode,
      {Opcode::kInput, kWide, {static_cast<uint8_t>(step.inputs.size())}});
  step.inputs.push_back(operand);
}

void Extend(Elementwise& step, Opcode opcode) {
  step.expression.push_back({opcode, kWide, {ResultOf(step)}});
}

void Extend(Elementwise& step, Activation activation) {
  const uint8_t x = ResultOf(step);
  switch (activation) {
    case Activation::kNone:
      return;
    case Activation::kRelu:
      return Extend(step, Opcode::kRelu);
    case Activation::kGelu:
      return step.expression.push_back({Opcode::kGelu, step.out.type, {x}});
    case Activation::kGeluTanh:
      return step.expression.push_back({Opcode::kGeluTanh, step.out.type, {x}});
    case Activation::kRelu6:
      Extend(step, Opcode::kRelu);
      return ExtendWith(step, Opcode::kMin, {.real = 6});
    case Activation::kSilu:
      step.expression.push_back({Opcode::kSigmoid, step.out.type, {x}});
      break;
    case Activation::kHardSwish:
      ExtendWith(step, Opcode::kAdd, {.real = 3});
      Extend(step, Activation::kRelu6);
      ExtendWith(step, Opcode::kMul, {.real = 1.0 / 6});
      break;
  }
  step.expression.push_back({Opcode::kMul, kWide, {ResultOf(step), x}});
}

}  // namespace graphlease::kernels
