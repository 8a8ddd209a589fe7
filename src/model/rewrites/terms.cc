#include "src/model/rewrites/terms.h"

#include <optional>
#include <utility>

#include "src/model/ir/draft.h"
#include "src/model/ir/step.h"
#include "src/tensor/data_type.h"
#include "src/tensor/expression.h"

namespace graphlease::model {
namespace {

// Bounds the work on a program that uses its values again and again.
constexpr int kMaxVisits = 2 * kMaxExpressionLength;

class Expander {
 public:
  explicit Expander(const Elementwise& step) : step_(step) {}

  bool Add(int value, double sign, Polynomial& sum) {
    const Instruction* instruction = Visit(value);
    if (instruction == nullptr) return false;
    const auto [a, b, unused] = instruction->operands;
    if (instruction->opcode == Opcode::kAdd)
      return Add(a, sign, sum) && Add(b, sign, sum);
    if (instruction->opcode == Opcode::kSub)
      return Add(a, sign, sum) && Add(b, -sign, sum);
    Monomial& product = sum.emplace_back();
    product.coefficient = sign;
    return Multiply(value, product);
  }

 private:
  // Looks through casts.
  const Instruction* Visit(int value) {
    const Instruction& instruction = step_.expression[value];
    if (++visits_ > kMaxVisits || !IsComputeFloat(instruction.type))
      return nullptr;
    return instruction.opcode == Opcode::kCast ? Visit(instruction.operands[0])
                                               : &instruction;
  }

  bool Multiply(int value, Monomial& product) {
    const Instruction* instruction = Visit(value);
    if (instruction == nullptr) return false;
    const auto [a, b, unused] = instruction->operands;
    switch (instruction->opcode) {
      case Opcode::kInput:
        product.factors.push_back({Opcode::kInput, a});
        return IsComputeFloat(step_.inputs[a].type);
      case Opcode::kConstant:
        product.coefficient *= instruction->real;
        return true;
      case Opcode::kNeg:
        product.coefficient = -product.coefficient;
        return Multiply(a, product);
      case Opcode::kMul:
        return Multiply(a, product) && Multiply(b, product);
      default:
        break;
    }
    Monomial argument;
    if (OperandCount(instruction->opcode) != 1 || !Multiply(a, argument) ||
        argument.coefficient != 1 || argument.factors.size() != 1 ||
        argument.factors[0].opcode != Opcode::kInput)
      return false;
    product.factors.push_back({instruction->opcode, argument.factors[0].input});
    return true;
  }

  const Elementwise& step_;
  int visits_ = 0;
};

}  // namespace

std::optional<Polynomial> AsPolynomial(const Elementwise& step) {
  Polynomial sum;
  const int last = static_cast<int>(step.expression.size()) - 1;
  if (!IsComputeFloat(step.out.type) || !Expander(step).Add(last, 1, sum))
    return std::nullopt;
  return sum;
}

}  // namespace graphlease::model
