// Works back from the result, through the stages from the last to the first.

#include "src/kernels/elementwise/pipeline_match.h"

#include <cmath>
#include <optional>
#include <utility>

#include "src/tensor/expression.h"

namespace graphlease::kernels {
namespace {

using Params = PipelineParams;
using Function = Params::Function;

class Matcher {
 public:
  Matcher(const Program& program, DataType type)
      : program_(program), type_(type), at_(Source(program.result_slot)) {
    match_.inputs.fill(-1);
  }

  std::optional<PipelineMatch> Match(DataType output_type) {
    Params& params = match_.params;
    match_.ends_rounded = TakeCast(output_type);
    TakeClamp(params.last_clamp);
    TakeOperand(Params::kResidual, Opcode::kAdd, Opcode::kSub);
    // A SiLU is a product too.
    if (!TakeFunction()) {
      TakeOperand(Params::kGate, Opcode::kMul, Opcode::kDiv);
      params.rounds_function = TakeCast(type_);
      TakeFunction();
    }
    TakeClamp(params.first_clamp);
    params.rounds_argument = TakeCast(type_);
    TakeOperand(Params::kShift, Opcode::kAdd, Opcode::kSub);
    TakeOperand(Params::kScale, Opcode::kMul, Opcode::kMul);
    TakeOperand(Params::kTerm, Opcode::kAdd, Opcode::kSub);
    if (!IsLeaf(at_)) return std::nullopt;
    SetOperand(Params::kStart, at_);
    return match_;
  }

 private:
  // Null unless the slot is the result of this opcode.
  const Program::Step* StepOf(int slot, Opcode opcode) const {
    if (slot < program_.input_count) return nullptr;
    const Program::Step& step = program_.steps[slot - program_.input_count];
    const bool gives_bool = opcode == Opcode::kLess;
    return step.opcode == opcode && IsFloat(step.type) != gives_bool ? &step
                                                                     : nullptr;
  }

  // Looks through casts to fp32, which change nothing.
  int Source(int slot) const {
    const Program::Step* const cast = StepOf(slot, Opcode::kCast);
    return cast != nullptr && cast->type == DataType::kFloat32 &&
                   IsFloat(cast->operand_type)
               ? Source(cast->slots[0])
               : slot;
  }

  std::optional<float> ConstantOf(int slot) const {
    const Program::Step* const step = StepOf(slot, Opcode::kConstant);
    if (step == nullptr) return std::nullopt;
    return static_cast<float>(step->constant.real);
  }

  bool IsLeaf(int slot) const {
    return slot < program_.input_count || ConstantOf(slot).has_value();
  }

  std::pair<int, int> OperandsOf(const Program::Step& step) const {
    return {Source(step.slots[0]), Source(step.slots[1])};
  }

  void SetOperand(Params::Stage stage, int slot) {
    if (const std::optional<float> constant = ConstantOf(slot)) {
      match_.params.operands[stage].kind = Params::Operand::kConstant;
      match_.params.operands[stage].constant = *constant;
    } else {
      match_.inputs[stage] = slot;
    }
  }

  bool TakeCast(DataType type) {
    const Program::Step* const cast = StepOf(at_, Opcode::kCast);
    if (cast == nullptr || cast->type != type || !IsFloat(cast->operand_type))
      return false;
    at_ = Source(cast->slots[0]);
    return true;
  }

  // `plain` commutes.
  void TakeOperand(Params::Stage stage, Opcode plain, Opcode inverse) {
    const Program::Step* step = StepOf(at_, plain);
    if (step == nullptr) step = StepOf(at_, inverse);
    if (step == nullptr) return;
    auto [first, second] = OperandsOf(*step);
    if (step->opcode == plain && !IsLeaf(second)) std::swap(first, second);
    if (!IsLeaf(second)) return;
    SetOperand(stage, second);
    match_.params.operands[stage].inverts = step->opcode != plain;
    at_ = first;
  }

  void TakeClamp(Params::Clamp& clamp) {
    const auto take = [&](Opcode opcode, float& bound) {
      const Program::Step* const step = StepOf(at_, opcode);
      if (step == nullptr) return false;
      const auto [first, second] = OperandsOf(*step);
      const std::optional<float> constant = ConstantOf(second);
      if (!constant.has_value() || std::isnan(*constant)) return false;
      bound = *constant;
      at_ = first;
      return clamp.is_present = true;
    };
    take(Opcode::kMin, clamp.high);
    if (take(Opcode::kMax, clamp.low)) return;
    if (const Program::Step* const relu = StepOf(at_, Opcode::kRelu)) {
      clamp.is_present = true;
      clamp.low = 0;
      at_ = Source(relu->slots[0]);
    }
  }

  bool TakeFunction() {
    const auto take = [this](Function function, int argument) {
      match_.params.function = function;
      at_ = argument;
      return true;
    };
    const auto is_quick = [](const Program::Step* step) {
      return step != nullptr && step->type == DataType::kFloat16;
    };
    if (const Program::Step* const step = StepOf(at_, Opcode::kSigmoid)) {
      return take(is_quick(step) ? Function::kQuickSigmoid : Function::kSigmoid,
                  Source(step->slots[0]));
    }
    if (const auto* const step = StepOf(at_, Opcode::kGelu); is_quick(step))
      return take(Function::kQuickGelu, Source(step->slots[0]));
    if (const auto* const step = StepOf(at_, Opcode::kGeluTanh); is_quick(step))
      return take(Function::kQuickGeluTanh, Source(step->slots[0]));
    if (const Program::Step* const product = StepOf(at_, Opcode::kMul)) {
      const auto [first, second] = OperandsOf(*product);
      for (const auto& [x, other] :
           {std::pair(first, second), std::pair(second, first)}) {
        const Program::Step* const step = StepOf(other, Opcode::kSigmoid);
        if (step != nullptr && Source(step->slots[0]) == x)
          return take(is_quick(step) ? Function::kQuickSilu : Function::kSilu,
                      x);
      }
    }
    if (const Program::Step* const step = StepOf(at_, Opcode::kExp))
      return take(Function::kExp, Source(step->slots[0]));
    // x < 0 ? alpha * x : x, or with expm1(x) in the product
    const Program::Step* const select = StepOf(at_, Opcode::kSelect);
    if (select == nullptr) return false;
    const int x = Source(select->slots[2]);
    const Program::Step* const less = StepOf(select->slots[0], Opcode::kLess);
    const auto* const product = StepOf(Source(select->slots[1]), Opcode::kMul);
    if (less == nullptr || product == nullptr || OperandsOf(*less).first != x ||
        ConstantOf(OperandsOf(*less).second) != 0.0F)
      return false;
    auto [factor, constant] = OperandsOf(*product);
    if (!ConstantOf(constant).has_value()) std::swap(factor, constant);
    const std::optional<float> alpha = ConstantOf(constant);
    const Program::Step* const curve = StepOf(factor, Opcode::kExpm1);
    if (!alpha.has_value() ||
        (factor != x && (curve == nullptr || Source(curve->slots[0]) != x)))
      return false;
    match_.params.alpha = *alpha;
    return take(factor == x ? Function::kLeakyRelu : Function::kElu, x);
  }

  const Program& program_;
  const DataType type_;
  // The value that the stages before those matched so far must give.
  int at_;
  PipelineMatch match_;
};

}  // namespace

std::optional<PipelineMatch> MatchPipeline(const Program& program,
                                           DataType type,
                                           DataType output_type) {
  return Matcher(program, type).Match(output_type);
}

}  // namespace graphlease::kernels
